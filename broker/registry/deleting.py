"""Decides the records that delete versions: softly, which keeps their ids readable, or for good."""

from collections.abc import Sequence

from msgspec.structs import replace

from broker.registry.errors import Code, RegistryError
from broker.registry.records import LAST_ID, Changes, DeletedSubject, Key, LastId, Version
from broker.registry.state import LATEST, State


def delete_version(state: State, subject: str, number: int, permanent: bool) -> tuple[Changes, int]:
    version = state.version(subject, number, deleted=permanent or number != LATEST)
    what = f"Version {version.version} of subject '{subject}'"
    if version.deleted and not permanent:
        raise RegistryError(Code.VERSION_SOFT_DELETED, f"{what} {_AGAIN}")
    if permanent and not version.deleted:
        raise RegistryError(Code.VERSION_NOT_SOFT_DELETED, f"{what} {_TOO_SOON}")
    changes = _deleting(state, subject, [version], permanent)
    if not permanent:
        changes.append((version.key, replace(version, deleted=True)))
    return changes, version.version


def delete_subject(state: State, subject: str, permanent: bool) -> tuple[Changes, list[int]]:
    everything, live = state.existing(subject, deleted=True), state.versions(subject)
    if not (live or permanent):
        raise RegistryError(Code.SUBJECT_SOFT_DELETED, f"Subject '{subject}' {_AGAIN}")
    if live and permanent:
        raise RegistryError(Code.SUBJECT_NOT_SOFT_DELETED, f"Subject '{subject}' {_TOO_SOON}")
    versions = everything if permanent else live
    changes = _deleting(state, subject, versions, permanent)
    mark = None if permanent else DeletedSubject(subject, everything[-1].version)
    changes.append((Key("DELETE_SUBJECT", subject), mark))
    return changes, [each.version for each in versions]


_AGAIN = "was soft deleted. Set permanent=true to delete it permanently."
_TOO_SOON = "must be soft deleted before it is deleted permanently."


def _deleting(state: State, subject: str, versions: Sequence[Version], permanent: bool) -> Changes:
    state.require_writable(subject)
    going = {each.key for each in versions}
    # A soft-deleted schema still decodes records, and needs its references for that.
    for user in state.referring_to(versions, deleted=permanent):
        if user.key not in going:
            message = f"Schema {user.id} refers to what would be deleted of '{subject}'."
            raise RegistryError(Code.REFERENCED, message)
    if permanent:
        return [(LAST_ID, LastId(state.last_id)), *((each.key, None) for each in versions)]
    if len(versions) < len(state.versions(subject)):
        return []
    settings = (("CONFIG", subject in state.configs), ("MODE", subject in state.modes))
    return [(Key(kind, subject), None) for kind, is_set in settings if is_set]
