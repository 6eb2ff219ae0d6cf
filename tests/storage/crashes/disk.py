"""A file seam that knows, at every step, what has been synced and what a power cut could take.

It assumes what journalling file systems give: the unsynced changes to one directory reach the
disk in order, and so do those to one file. Nothing is assumed between two files or directories.
"""

import errno
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from storage.fs.files import Files


class Node(NamedTuple):
    """A file's bytes, or a directory's node numbers by name."""

    versions: tuple  # the synced one first, the present one last


def is_directory(node):
    return isinstance(node.versions[0], dict)


def lose_nothing(node):
    return node.versions[-1]


def lose_all(node):
    return node.versions[0]


def lose_bytes(node):
    return lose_nothing(node) if is_directory(node) else lose_all(node)


def lose_at_random(dice):
    def lose(node):
        kept = dice.randrange(len(node.versions))
        version = node.versions[kept]
        if is_directory(node) or not kept:
            return version
        # The last write that was kept may be torn, and the file's size may have run ahead of it.
        earlier = node.versions[kept - 1]
        if len(version) > len(earlier) and dice.random() < 0.5:
            torn = version[: dice.randint(len(earlier), len(version))]
            return dice.choice([torn, torn.ljust(len(version), b"\0")])
        if len(version) == len(earlier) and dice.random() < 0.5:  # it was written over old bytes
            first = next((at for at, byte in enumerate(version) if byte != earlier[at]), 0)
            end = first + dice.choice([8, 16, dice.randrange(200)])
            return version[:end] + earlier[end:]
        return version

    return lose


def cut_power(nodes, lose):
    return {number: Node((lose(node),)) for number, node in nodes.items()}


def present(nodes, number=0):
    """What a reader would find, as a value that can be hashed."""
    version = nodes[number].versions[-1]
    if isinstance(version, dict):
        return tuple((name, present(nodes, child)) for name, child in sorted(version.items()))
    return version


class Disk(Files):
    """Lays `nodes` out at `root`, and calls `on_step(what)` after each change from then on."""

    def __init__(self, root, nodes=None, on_step=lambda what: None):
        self.nodes = dict(nodes or {0: Node(({},))})
        self.on_step = on_step
        self.full = False
        self._numbers = {}  # by inode
        shutil.rmtree(root, ignore_errors=True)
        self._lay_out(str(root), 0)

    def _lay_out(self, path, number):
        version = self.nodes[number].versions[-1]
        if isinstance(version, dict):
            os.mkdir(path)
            for name, child in version.items():
                self._lay_out(f"{path}/{name}", child)
        else:
            Path(path).write_bytes(version)
        self._numbers[os.stat(path).st_ino] = number

    def _number(self, path_or_fd):
        return self._numbers.get(os.stat(path_or_fd).st_ino)

    def _change(self, number, version, what):
        self.nodes[number] = Node((*self.nodes[number].versions, version))
        self.on_step(what)

    def _relink(self, what, old=None, new=None):
        number = self._number(os.path.dirname(old or new))
        entries = dict(self.nodes[number].versions[-1])
        if old:
            del entries[os.path.basename(old)]
        if new:
            entries[os.path.basename(new)] = self._number(new)
        self._change(number, entries, f"{what} {os.path.basename(old or new)}")

    def _add(self, path, content):
        number = self._numbers[os.stat(path).st_ino] = max(self.nodes) + 1
        self.nodes[number] = Node((content,))
        self._relink("create", new=path)

    def _note_content(self, file, what):
        self._change(self._number(file.fd), file.read(0, file.size()), what)

    def create(self, path):
        existed = os.path.exists(path)
        file = super().create(path)
        if existed:
            self._note_content(file, "empty")
        else:
            self._add(path, b"")
        return file

    def write(self, file, data, position):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(file, data, position)
        self._note_content(file, "write")

    def truncate(self, file, size):
        super().truncate(file, size)
        self._note_content(file, "truncate")

    def sync(self, file):
        if (number := self._number(file.fd)) is not None:  # the root's parent is out of sight
            self.nodes[number] = Node(self.nodes[number].versions[-1:])
            self.on_step("sync")

    def sync_directory(self, directory):
        self.sync(directory)

    def rename(self, source, target):
        super().rename(source, target)
        self._relink("rename", source, target)

    def unlink(self, path):
        super().unlink(path)
        self._relink("unlink", path)

    def make_directory(self, path):
        super().make_directory(path)
        self._add(path, {})

    def remove_directory(self, path):
        super().remove_directory(path)
        self._relink("rmdir", path)
