"""Real Kafka clients, each as a small program behind one command line.

    BOOTSTRAP produce TOPIC VALUE CODEC...
        For each codec, write one record: the codec's name as its key, and VALUE.
    BOOTSTRAP consume TOPIC GROUP
        Print `PARTITION OFFSET KEY VALUE` for each record, from the group's offsets or else the
        start, with `NULL` for a tombstone. Skip aborted records. Commit and send heartbeats every
        100 ms. On SIGTERM leave the group and exit with 0.
    BOOTSTRAP transact TOPIC GROUP commit|abort
        In one transaction, whose id is GROUP, write the last argument as a key and value, and set
        the group's offset in partition 0 of TOPIC to 1. Then end the transaction that way.
    BOOTSTRAP share TOPIC GROUP
        As `consume`, in a share group. Release each record on its first delivery, and print and
        accept it on its second. Only Java and franz-go have this.

Whatever the command line does not mention keeps the client's default.
"""
