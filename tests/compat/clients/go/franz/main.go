package main

import (
	"context"
	"os"
	"time"

	"clients/cli"

	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func main() {
	if os.Args[2] == "share" {
		cli.Consume(share)
	} else {
		cli.Run(produce, consume, transact)
	}
}

func produce(bootstrap, topic, value, codec string) {
	client := cli.Must(kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ProducerBatchCompression(codecs[codec])))
	defer client.Close()
	send(client, topic, codec, value)
}

func consume(running context.Context, bootstrap, topic, group string) {
	client := cli.Must(kgo.NewClient(
		kgo.SeedBrokers(bootstrap),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.GreedyAutoCommit(),
		kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.HeartbeatInterval(100*time.Millisecond),
		kgo.FetchMaxWait(500*time.Millisecond), // a new partition waits for the fetch in flight
	))
	defer client.Close()
	for {
		fetches := client.PollFetches(running)
		if running.Err() != nil {
			return
		}
		cli.Check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { cli.Show(r.Partition, r.Offset, r.Key, r.Value) })
	}
}

func share(running context.Context, bootstrap, topic, group string) {
	client := cli.Must(kgo.NewClient(
		kgo.SeedBrokers(bootstrap),
		kgo.ShareGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.FetchMaxWait(500*time.Millisecond), // acknowledgements wait for the fetch in flight
	))
	defer client.Close()
	for {
		fetches := client.PollFetches(running)
		if running.Err() != nil {
			return
		}
		cli.Check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if r.DeliveryCount() == 1 {
				r.Ack(kgo.AckRelease)
			} else {
				r.Ack(kgo.AckAccept)
				cli.Show(r.Partition, r.Offset, r.Key, r.Value)
			}
		})
	}
}

// franz-go sends only the offsets of what it has consumed, so this reads the topic's first record.
func transact(bootstrap, topic, group, ending string) {
	session := cli.Must(kgo.NewGroupTransactSession(
		kgo.SeedBrokers(bootstrap),
		kgo.TransactionalID(group),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
	))
	defer session.Close()
	cli.Check(session.Begin())
	send(session.Client(), topic, ending, ending)
	cli.Check(session.PollRecords(context.Background(), 1).Err())
	cli.Must(session.End(context.Background(), ending == "commit"))
}

func send(client *kgo.Client, topic, key, value string) {
	record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
	cli.Check(client.ProduceSync(context.Background(), record).FirstErr())
}
