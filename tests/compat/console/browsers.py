"""Debian's Chromium and Firefox, headless, and unable to reach anything but this machine."""

import os
import shutil
import socket
from contextlib import contextmanager

from harness.processes import LOOPBACK

OTHER_NAME = "elsewhere.test"  # which both resolve to this machine

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    f"--host-resolver-rules=MAP {OTHER_NAME} {LOOPBACK}, MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
]
FIREFOX_SETTINGS = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.forceResolve": LOOPBACK,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    # Whatever it still tries goes to a proxy that is not there.
    "network.proxy.type": 1,
    "network.proxy.http": LOOPBACK,
    "network.proxy.ssl": LOOPBACK,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.proxy.no_proxies_on": OTHER_NAME,
}


@contextmanager
def chromium(playwright, downloads):
    path = _find("CHROMIUM", "chromium", "google-chrome")
    with playwright.chromium.launch(
        executable_path=path, args=CHROMIUM_FLAGS, downloads_path=downloads
    ) as browser:
        yield browser


@contextmanager
def firefox(playwright, downloads):
    """That channel speaks WebDriver BiDi, and so needs no patched build."""
    path = _find("FIREFOX", "firefox-esr", "firefox")
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        ports = ("network.proxy.http_port", "network.proxy.ssl_port")
        settings = FIREFOX_SETTINGS | dict.fromkeys(ports, deaf.getsockname()[1])
        with playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=path,
            firefox_user_prefs=settings,
            downloads_path=downloads,
        ) as browser:
            yield browser


def _find(variable, *names):
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    assert path, f"put {names[0]} on the PATH, or name it in {variable}"
    return path
