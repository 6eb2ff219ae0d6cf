from tests.broker.config.settings_page import PAGE, current_page


def test_the_settings_page_is_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.broker.config.settings_page"
