"""Finding things on a page as its reader would, by role and name."""

from playwright.sync_api import expect

from harness.waiting import wait_until

NEVER_DUE = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1}


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def dialog(page):
    return page.get_by_role("dialog")


def rows(scope):
    return scope.locator("tbody tr")


def column(scope, title):
    return scope.locator(f"td[data-title='{title}']")


def shows(scope, *texts):
    for text in texts:
        expect(scope.locator("body") if hasattr(scope, "goto") else scope).to_contain_text(text)


def reports(page, text):
    expect(page.locator(".outcome")).to_contain_text(text)


def download(control, folder):
    """What a click saves. Firefox sends no event for it, so this watches the folder."""
    before = set(folder.iterdir())
    control.click()

    def finished():
        new = set(folder.iterdir()) - before
        is_partial = any(each.suffix in (".part", ".crdownload") for each in new)
        return new and not is_partial and new.pop().read_bytes()

    return wait_until(finished)
