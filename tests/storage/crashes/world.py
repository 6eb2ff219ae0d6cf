"""A real data directory on a `Disk`, with every moment at which it could have crashed."""

from typing import NamedTuple

from storage.directory.directory import inspect_directory
from tests.storage.crashes.disk import Disk, cut_power
from tests.storage.crashes.model import Model, check
from tests.storage.crashes.replica import Replica, new_model
from tests.storage.journal.rig import commit
from tests.storage.rig import Rig


class Moment(NamedTuple):
    step: str
    nodes: dict
    models: tuple[Model, ...]  # for each partition
    stopped: bool  # the closing flushes are done, so the next start may be a clean one

    def with_power_cut(self, lose):
        models = tuple(model.after_power_cut() for model in self.models)
        return self._replace(nodes=cut_power(self.nodes, lose), models=models)


class World:
    """An action that is not the directory's goes to the partition that `turn_to` last chose."""

    def __init__(self, root, moment=None, full=False):
        """Starts on an empty disk, or on what a crash at `moment` left, and checks the logs."""
        self.moments = []
        self._stopped = moment.stopped if moment else False
        self._action = "start"
        self.disk = Disk(root, moment and moment.nodes, self._note)
        self.disk.full = full
        self._rig = Rig(root, self.disk)
        self._replicas = []
        for model in moment.models if moment else [new_model()]:
            self._add(model)
        self._chosen = self._replicas[0]
        self.start()

    @property
    def log(self):
        return self._chosen.log

    @property
    def _directory(self):
        return self._rig.directory

    def close(self):
        self._directory.unlock()

    def check(self):
        for each in self._replicas:
            check(each.log, each.model)

    def now(self, step="done"):
        models = tuple(each.model for each in self._replicas)
        return Moment(f"{self._action}: {step}", dict(self.disk.nodes), models, self._stopped)

    def _note(self, step):
        self.moments.append(self.now(step))

    def _add(self, model):
        replica = Replica(self._rig.root, self.disk, len(self._replicas), model, self.release)
        self._replicas.append(replica)
        return replica

    def do(self, action, *arguments):
        self._action = f"{action}{arguments}"
        getattr(self if hasattr(self, action) else self._chosen, action)(*arguments)
        self._note("done")

    def turn_to(self, index):
        while len(self._replicas) <= index:
            self._add(new_model()).open(self._directory)
        self._chosen = self._replicas[index]

    def start(self):
        """As after `kill -9`, unless it was stopped."""
        self._rig.open_directory()
        self._freeing = None
        partitions = inspect_directory(self._directory.path).partitions
        assert self._stopped or not (partitions and self._directory.was_clean), "falsely clean"
        assert not self._directory.journal.damage, "a crash left damage in the journal"
        self._stopped = False
        for folder in self._directory.leftovers():
            folder.erase()
        for each in self._replicas:
            each.open(self._directory)
        self.free_journal()

    def stop_and_start(self):
        for each in self._replicas:
            each.flush(closing=True)
        self.free_journal()
        assert not self._directory.journal.has_files
        for each in self._replicas:
            each.checkpoint()
        self._stopped = True
        self._directory.mark_clean()
        self.start()
        assert self._directory.was_clean and not any(each.log.notes for each in self._replicas)

    def sync(self):
        """What an acknowledgement waits for: a commit, and a flush of each log that it left out."""
        commit(self._directory)
        for each in self._replicas:
            each.sync()

    def release(self, log, below):
        if self._directory.journal.has_files:
            self.sync()
        else:  # as on a full disk, so that a script without commits has only the segments
            self._directory.journal.discard_waiting()
        if self._directory.journal.holds(log.id, below):
            self.free_journal()

    def free_journal(self, keep_spare=False, offline=None):
        self.begin_freeing(keep_spare)
        self.finish_freeing(offline)

    def begin_freeing(self, keep_spare):
        self.finish_freeing()
        self._freeing = self._directory.journal.prepare_checkpoint(keep_spare)

    def finish_freeing(self, offline=None):
        """The partition whose index is `offline` cannot be flushed."""
        job, self._freeing = self._freeing, None
        if job:
            for index, each in enumerate(self._replicas):
                if index == offline:
                    job.kept_ids.add(each.log.id)
                elif each.log.id in job.log_ids:
                    each.flush()
            job.run()
            job.finish()
