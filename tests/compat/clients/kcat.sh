# kcat can commit a transaction, but neither abort one on demand nor add offsets to it.
set -eu
bootstrap=$1 command=$2 topic=$3
shift 3

case $command in
produce)
    value=$1
    shift
    for codec; do
        echo "$codec:$value" | kcat -b "$bootstrap" -P -t "$topic" -K: -X "compression.codec=$codec"
    done
    ;;
consume)
    exec kcat -b "$bootstrap" -G "$1" -u -Z -f '%p %o %k %s\n' -X auto.offset.reset=earliest \
        -X auto.commit.interval.ms=100 -X heartbeat.interval.ms=100 "$topic"
    ;;
transact)
    echo "$2:$2" | kcat -b "$bootstrap" -P -t "$topic" -K: -X "transactional.id=$1"
    ;;
esac
