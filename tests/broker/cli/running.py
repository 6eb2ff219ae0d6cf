"""Runs the `cordwood` command in this process, which saves a start for each call."""

import json

from click.testing import CliRunner

from broker.cli.main import cordwood
from tests.broker.admin.api import Api


class Commands:
    """They are always pointed at the given broker, and never at a default port."""

    def __init__(self, broker):
        self.environment = {
            "CORDWOOD_BOOTSTRAP": broker.bootstrap,
            "CORDWOOD_ADMIN": Api(broker).url if broker.name == "cordwood" else None,
            "CORDWOOD_COMMAND_CONFIG": None,
            **dict.fromkeys(("CORDWOOD_CONFIG", "CORDWOOD_FROM_ENV", "CORDWOOD_ADMIN_TOKEN")),
        }

    def __call__(self, *args, stdin=None, status=0, env=None, with_errors=False):
        """Standard output, or with a `status`, all that was printed."""
        result = CliRunner().invoke(
            cordwood,
            list(map(str, args)),
            stdin,
            self.environment | (env or {}),
            catch_exceptions=False,
            color=True,  # or click would strip the escapes that a test looks for
        )
        assert result.exit_code == status, result.output
        output = result.output if status or with_errors else result.stdout
        return output.replace("\x1b[1m", "").replace("\x1b[0m", "")  # our own bold

    def completions(self, line):
        """Of its last word, as bash asks for them."""
        env = {"_CORDWOOD_COMPLETE": "bash_complete", "COMP_WORDS": f"cordwood {line}"}
        output = self(env=env | {"COMP_CWORD": str(len(line.split()))})
        return [each.removeprefix("plain,") for each in output.split()]

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options))

    def json_lines(self, *args, **options):
        return list(map(json.loads, self(*args, "--json", **options).splitlines()))
