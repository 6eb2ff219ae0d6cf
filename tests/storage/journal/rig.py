"""The journal's jobs, run as the broker runs them but on a single thread."""


def commit(directory):
    """Returns the logs that it made durable."""
    if job := directory.journal.prepare_commit():
        job.run()
        job.finish()
    return set(job.end_offsets) if job else set()


def flush(log):
    if job := log.prepare_flush():
        job.run()
        job.finish()


def checkpoint(directory, logs, keep_spare=False, kept=()):
    job = directory.journal.prepare_checkpoint(keep_spare)
    for log in logs:
        if log.id in job.log_ids:
            flush(log)
    job.kept_ids.update(kept)
    job.run()
    job.finish()


def journal_paths(root):
    return sorted([*root.glob("*.journal"), *root.glob("*.spare")])
