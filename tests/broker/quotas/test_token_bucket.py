from broker.quotas.token_bucket import FIRST_SWEEP, Bucket, Buckets


def test_a_client_that_waits_as_told_gets_its_burst_and_then_its_rate():
    bucket, now = Bucket(), 100.0
    for _ in range(1000):
        bucket.fill(64, 10, now)
        bucket.take(16)
        now += bucket.delay()
    assert 64 * (10 + now - 100) == 1000 * 16


def test_idling_saves_up_no_more_than_a_burst_and_some_debts_are_bounded():
    bucket = Bucket()
    for now in (0, 9999):
        bucket.fill(5, 10, now)
    bucket.take(55)
    assert bucket.delay() == 1
    bucket.take_up_to_a_burst_of_debt(10**9)
    assert bucket.delay() == 10


def test_made_up_names_are_forgotten_and_debts_are_not():
    buckets = Buckets()
    buckets.filled("debtor", 1, 10, 0).take(10**6)
    for now in range(10 * FIRST_SWEEP):
        buckets.filled(now, 1, 10, now).take(1)
    assert len(buckets) <= FIRST_SWEEP
    assert buckets.filled("debtor", 1, 10, now).delay() > 0
