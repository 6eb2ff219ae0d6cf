"""Finds a schema among a subject's versions, checks it against them, and adds it to them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from broker.registry.errors import Code, RegistryError
from broker.registry.formats.schema import problems_reading
from broker.registry.parsing import Parser
from broker.registry.records import Changes, Content, Version
from broker.registry.state import CONTEXT_PREFIX, LATEST, State

MAX_SUBJECT_LENGTH = 1000
MAX_ID = 2**31 - 1
MAX_REASONS = 20


class Proposal(Content, frozen=True, kw_only=True):
    """As a client sends it."""

    id: int | None = None
    version: int | None = None


def check_subject(subject: str) -> None:
    if subject.startswith(CONTEXT_PREFIX):
        raise RegistryError(Code.INVALID_SUBJECT, "Contexts are not supported.")
    if len(subject) > MAX_SUBJECT_LENGTH or not subject.isprintable():
        message = f"A subject has up to {MAX_SUBJECT_LENGTH} characters, all of them printable."
        raise RegistryError(Code.INVALID_SUBJECT, message)


class Candidate:
    """A proposal for one subject, in one state of the registry."""

    def __init__(
        self,
        proposal: Proposal,
        subject: str,
        normalize: bool,
        state: State,
        parser: Parser,
        default_level: str,
    ) -> None:
        config = state.config(subject, default_level)
        self._level, self._normalize = (
            config.compatibility_level,
            normalize or bool(config.normalize),
        )
        self._proposal, self._subject, self._state, self._parser = proposal, subject, state, parser
        references = [
            replace(each, version=state.versions(each.subject)[-1].version)
            if each.version == LATEST and state.versions(each.subject)
            else each
            for each in proposal.references or ()
        ]
        self._content = Content(
            schema_type=None if proposal.format == "AVRO" else proposal.format,
            references=tuple(references) or None,
            metadata=proposal.metadata,
            rule_set=proposal.rule_set,
            schema=proposal.schema,
        )

    async def find(self, deleted: bool = False) -> Version | None:
        """The newest version that has the same schema, whatever its layout."""
        versions = [v for v in self._state.versions(self._subject, deleted) if self._is_alike(v)]
        for each in reversed(versions):
            if each.schema == self._content.schema:
                return each
        identity = "normal_identity" if self._normalize else "identity"
        wanted = getattr(await self._parser.parsed(self._content, self._state), identity)
        for each in reversed(versions):
            with suppress(RegistryError):  # another registry may have stored what we cannot parse
                if getattr(await self._parser.parsed(each, self._state), identity) == wanted:
                    return each
        return None

    async def problems(self, against: Sequence[Version] | None = None) -> list[str]:
        """Why the subject's level forbids it. By default, the level also picks the versions."""
        parser, (way, _, reach) = self._parser, (self._level or "").partition("_")
        new = await parser.parsed(self._content, self._state)
        if against is None:
            against = self._state.versions(self._subject)[None if reach else -1 :]
        problems = []
        for each in reversed(against) if way != "NONE" else ():
            try:
                old = await parser.parsed(each, self._state)
            except RegistryError as error:
                problems.append(f"Version {each.version} cannot be compared: {error}")
                continue
            if way != "FORWARD":
                found = await parser.run(partial(problems_reading, new, old))
                problems += [
                    f"The new schema cannot read version {each.version}: {p}" for p in found
                ]
            if way != "BACKWARD":
                found = await parser.run(partial(problems_reading, old, new))
                problems += [
                    f"Version {each.version} cannot read the new schema: {p}" for p in found
                ]
        return problems[:MAX_REASONS]

    async def register(self) -> tuple[Changes, Version]:
        state, subject = self._state, self._subject
        wanted_id, wanted_version = (
            max(self._proposal.id or 0, 0),
            max(self._proposal.version or 0, 0),
        )
        found = await self.find()
        if found and wanted_id in (0, found.id) and wanted_version in (0, found.version):
            return [], found
        state.require_writable(subject)
        if (importing := state.mode(subject) == "IMPORT") != bool(wanted_id):
            raise _not_permitted("A schema comes with an id only, and always, in IMPORT mode.")
        if not importing and (problems := await self.problems()):
            message = "Schema being registered is incompatible with an earlier schema for subject"
            details = f"{message} '{subject}', whose level is {self._level}. {'. '.join(problems)}."
            raise RegistryError(Code.INCOMPATIBLE, details)
        content = await self._as_stored(importing)
        taken = state.subjects.get(subject, {})
        following = max(taken, default=0) + 1
        if wanted_version in taken or (wanted_version not in (0, following) and not importing):
            raise _not_permitted(f"The next version of '{subject}' is {following}.")
        if (holders := state.with_id(wanted_id)) and holders[0].digest() != content.digest():
            raise _not_permitted(f"The id {wanted_id} belongs to another schema.")
        version = Version(
            **{name: getattr(content, name) for name in Content.__struct_fields__},
            subject=subject,
            version=wanted_version or following,
            id=wanted_id or state.id_of(content) or state.last_id + 1,
        )
        if max(version.id, version.version) > MAX_ID:
            raise _not_permitted(f"Ids and versions end at {MAX_ID}.")
        if holders := state.with_id(version.id):
            version = replace(version, guid=holders[0].guid)
        return [(version.key, version)], version

    async def _as_stored(self, importing: bool) -> Content:
        content, state = self._content, self._state
        schema = await self._parser.parsed(content, state)
        for each in () if importing else content.references or ():
            if state.subjects[each.subject][each.version].deleted:
                message = (
                    f"It refers to version {each.version} of '{each.subject}', which is deleted."
                )
                raise RegistryError(Code.INVALID_SCHEMA, message)
        if earlier := await self.find(deleted=True):  # which gives it its old id
            return earlier
        if not importing and (versions := state.versions(self._subject)):
            # Rules, such as to encrypt a field, must not lapse because a producer leaves them out.
            for name in ("metadata", "rule_set"):
                if getattr(content, name) is None:
                    content = replace(content, **{name: getattr(versions[-1], name)})
        return replace(
            content, schema=await self._parser.run(partial(schema.text, self._normalize))
        )

    def _is_alike(self, version: Version) -> bool:
        content = self._content
        return (
            version.format == content.format
            and set(version.references or ()) == set(content.references or ())
            and content.metadata in (None, version.metadata)
            and content.rule_set in (None, version.rule_set)
        )


def _not_permitted(message: str) -> RegistryError:
    return RegistryError(Code.NOT_PERMITTED, message)
