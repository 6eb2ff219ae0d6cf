package main

import (
	"context"
	"time"

	"clients/cli"

	"github.com/IBM/sarama"
)

func main() {
	cli.Run(produce, consume, transact)
}

func produce(bootstrap, topic, value, codec string) {
	config := sarama.NewConfig()
	cli.Check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := newProducer(bootstrap, config)
	send(producer, topic, codec, value)
	cli.Check(producer.Close())
}

func consume(running context.Context, bootstrap, topic, group string) {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	member := cli.Must(sarama.NewConsumerGroup([]string{bootstrap}, group, config))
	for running.Err() == nil {
		if err := member.Consume(running, []string{topic}, printer{}); running.Err() == nil {
			cli.Check(err)
		}
	}
	cli.Check(member.Close())
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		cli.Show(message.Partition, message.Offset, message.Key, message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}

func transact(bootstrap, topic, group, ending string) {
	config := sarama.NewConfig()
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Transaction.ID = group
	producer := newProducer(bootstrap, config)
	cli.Check(producer.BeginTxn())
	send(producer, topic, ending, ending)
	offsets := map[string][]*sarama.PartitionOffsetMetadata{topic: {{Partition: 0, Offset: 1}}}
	cli.Check(producer.AddOffsetsToTxn(offsets, group))
	if ending == "commit" {
		cli.Check(producer.CommitTxn())
	} else {
		cli.Check(producer.AbortTxn())
	}
	cli.Check(producer.Close())
}

func newProducer(bootstrap string, config *sarama.Config) sarama.SyncProducer {
	config.Producer.Return.Successes = true
	return cli.Must(sarama.NewSyncProducer([]string{bootstrap}, config))
}

func send(producer sarama.SyncProducer, topic, key, value string) {
	_, _, err := producer.SendMessage(&sarama.ProducerMessage{
		Topic: topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value),
	})
	cli.Check(err)
}
