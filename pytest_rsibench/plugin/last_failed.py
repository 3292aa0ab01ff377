"""Makes `--lf` judge a failed gate again.

pytest remembers a failed gate by its id, but a gate is no collected test, so `--lf` alone would
repeat the other failures and pass. `Collection` registers `LastFailed` wherever pytest collects,
and the `Controller` calls `forget_absent` in the main process.
"""

from collections.abc import Collection

import pytest

from pytest_rsibench.plugin.items import PREFIX, deselect, is_check

# The cases that are logged once the record is made: gates, and reports that could not be written.
_CLOSING_CASES = (f"{PREFIX}::gate[", f"{PREFIX}::write[")


class LastFailed:
    """After a failed gate, selects every check as well as the tests that failed.

    A gate needs more than its own axis: the audits and the other contrasts can fail it too.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        plugin = config.pluginmanager.get_plugin("lfplugin")
        assert plugin is not None  # It is registered wherever --lf exists.
        self._plugin = plugin
        self.judges_again = any(case.startswith(_CLOSING_CASES) for case in self._failed())
        if self.judges_again:
            self._plugin.active = False  # It would deselect the checks that passed.
        # This plugin skips the files that had no failure, and the user's axes with them.
        skipper = config.pluginmanager.get_plugin("lfplugin-collwrapper")
        if skipper:
            config.pluginmanager.unregister(skipper)

    def _failed(self) -> set[str]:
        return {str(case) for case in self._plugin.lastfailed}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.judges_again:
            failed = self._failed()
            deselect(self._config, items, lambda i: not is_check(i) and i.nodeid not in failed)


def forget_absent(config: pytest.Config, cases: Collection[str]) -> None:
    """Forget the failure of each closing case that a run of every check no longer has.

    Cases such as `gate[void]` exist only when they fail, so pytest never sees them pass.
    """
    plugin = config.pluginmanager.get_plugin("lfplugin")
    if plugin is None:
        return
    present = {f"{PREFIX}::{name}" for name in cases}
    for case in list(plugin.lastfailed):
        if str(case).startswith(_CLOSING_CASES) and str(case) not in present:
            del plugin.lastfailed[case]
