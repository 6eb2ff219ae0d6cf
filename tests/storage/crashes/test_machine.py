from tests.storage.crashes.machine import run_machine


def test_the_log_agrees_with_its_model():
    run_machine(1, examples=10)
