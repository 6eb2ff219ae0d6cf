// Package cli is what the Go programs share.
package cli

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// Run calls the function that the command line names.
func Run(
	produce func(bootstrap, topic, value, codec string),
	consume func(running context.Context, bootstrap, topic, group string),
	transact func(bootstrap, topic, group, ending string),
) {
	bootstrap, command, topic, rest := os.Args[1], os.Args[2], os.Args[3], os.Args[4:]
	switch command {
	case "produce":
		for _, codec := range rest[1:] {
			produce(bootstrap, topic, rest[0], codec)
		}
	case "consume":
		Consume(consume)
	case "transact":
		transact(bootstrap, topic, rest[0], rest[1])
	}
}

// Consume runs a consumer of the command line's topic and group until SIGTERM.
func Consume(consume func(running context.Context, bootstrap, topic, group string)) {
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	consume(running, os.Args[1], os.Args[3], os.Args[4])
}

func Check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Must[T any](result T, err error) T {
	Check(err)
	return result
}

func Show(partition int32, offset int64, key, value []byte) {
	if value == nil {
		value = []byte("NULL")
	}
	fmt.Printf("%d %d %s %s\n", partition, offset, key, value)
}
