// Runs a transaction for each line of its input. Arguments: BOOTSTRAP TRANSACTIONAL_ID.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	client := connect()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		err := transact(client, strings.Fields(input.Text()))
		if err == nil {
			fmt.Println("done")
			continue
		}
		client.Close()
		client = connect()
		cause, _, _ := strings.Cut(err.Error(), ":")
		fmt.Println(cause)
	}
}

func connect() *kgo.Client {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.TransactionalID(os.Args[2]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProduceRequestTimeout(3*time.Second),
		kgo.RequestTimeoutOverhead(2*time.Second),
		kgo.MetadataMinAge(200*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
	)
	if err != nil {
		log.Panic(err)
	}
	return client
}

func transact(client *kgo.Client, words []string) error {
	patience, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for _, word := range words[1:] {
		field := strings.Split(word, ",")
		partition, _ := strconv.Atoi(field[1])
		record := &kgo.Record{Topic: field[0], Partition: int32(partition), Key: []byte(field[2])}
		record.Headers = []kgo.RecordHeader{{Key: "id", Value: []byte(field[3])}}
		if field[4] != "" {
			record.Value = []byte(field[4])
		}
		records = append(records, record)
	}
	if err := client.ProduceSync(patience, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(patience, words[0] == "commit")
}
