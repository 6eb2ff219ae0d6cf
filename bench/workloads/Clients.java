// Kafka's Java clients, run by commands on standard input: NAME BOOTSTRAP TOPIC NUMBER...
// Each is answered by one line: "ok" and some numbers, or "failed" and the reason.

import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public record Clients(String bootstrap, String topic) {
    static final Duration POLL = Duration.ofMillis(10), PATIENCE = Duration.ofSeconds(30);
    static final long PAUSE_NANOS = 200_000; // for the consumer's next fetch to start waiting

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                var numbers = LongStream.of(run(line.split(" "))).mapToObj(Long::toString);
                System.out.println("ok " + numbers.collect(Collectors.joining(" ")));
            } catch (Exception error) {
                System.out.println(("failed " + error + ", " + error.getCause()).replace('\n', ' '));
            }
        }
    }

    static long[] run(String[] words) throws Exception {
        var clients = new Clients(words[1], words[2]);
        int[] numbers = Stream.of(words).skip(3).mapToInt(Integer::parseInt).toArray();
        return switch (words[0]) {
            case "produce" -> clients.produce(numbers[0], numbers[1]);
            case "consume" -> clients.consume(numbers[0], numbers[1]);
            case "deliver" -> clients.deliver(numbers[0], numbers[1]);
            case "transact" -> clients.transact(numbers[0], numbers[1]);
            case "count" -> clients.countCommitted(numbers[0]);
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    // Gives the records acknowledged, and the nanoseconds that they took.
    long[] produce(int count, int size) {
        byte[][] values = new byte[1000][size];
        var random = new Random(0);
        for (byte[] value : values) random.nextBytes(value);
        var acknowledged = new AtomicLong();
        Callback tally = (metadata, error) -> acknowledged.addAndGet(error == null ? 1 : 0);
        try (var producer = producer(Map.of())) {
            long started = System.nanoTime();
            for (int n = 0; n < count; n++) producer.send(keyed(n, values[n % values.length]), tally);
            producer.flush();
            return new long[] {acknowledged.get(), System.nanoTime() - started};
        }
    }

    // A group reads the topic to its end. Gives the records read, and the nanoseconds that they
    // took from the moment when every member had its share of the partitions.
    long[] consume(int members, int share) throws Exception {
        var clock = new AtomicLong();
        // Passed twice, which leaves the time between the two.
        var together = new CyclicBarrier(members, () -> clock.set(System.nanoTime() - clock.get()));
        var threads = Executors.newFixedThreadPool(members);
        var results = new ExecutorCompletionService<Long>(threads);
        for (int n = 0; n < members; n++) results.submit(() -> member(share, together));
        try {
            long records = 0;
            for (int n = 0; n < members; n++) records += results.take().get();
            return new long[] {records, clock.get()};
        } finally {
            threads.shutdownNow();
        }
    }

    long member(int share, CyclicBarrier together) throws Exception {
        try (var consumer = consumer(Map.of("group.id", topic, "heartbeat.interval.ms", 100))) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    consumer.pause(partitions);
                }
            });
            while (consumer.assignment().size() != share) consumer.poll(POLL);
            var ends = consumer.endOffsets(consumer.assignment());

            together.await();
            consumer.resume(ends.keySet());
            long records = 0;
            while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                records += consumer.poll(POLL).count();
            }
            together.await();
            return records;
        }
    }

    // One record at a time, to a consumer that waits on all partitions. Gives each one's nanoseconds.
    long[] deliver(int count, int size) throws Exception {
        long[] nanoseconds = new long[count];
        try (var producer = producer(Map.of("linger.ms", 0)); var consumer = reader(Map.of())) {
            for (int n = -1; n < count; n++) { // the first opens the connections
                var record = keyed(n, new byte[size]);
                LockSupport.parkNanos(PAUSE_NANOS);
                long started = System.nanoTime();
                var sent = producer.send(record);
                var received = consumer.poll(PATIENCE);
                if (n >= 0) nanoseconds[n] = System.nanoTime() - started;
                sent.get();
                if (received.count() != 1 || !received.iterator().next().key().equals(record.key())) {
                    throw new IllegalStateException("record " + n + " did not arrive");
                }
            }
        }
        return nanoseconds;
    }

    // Gives the nanoseconds that the transactions took.
    long[] transact(int transactions, int recordsEach) {
        try (var producer = producer(Map.of("transactional.id", topic))) {
            producer.initTransactions();
            long started = System.nanoTime();
            for (int n = 0; n < transactions; n++) {
                producer.beginTransaction();
                for (int i = 0; i < recordsEach; i++) {
                    producer.send(keyed(n * recordsEach + i, new byte[100]));
                }
                producer.commitTransaction();
            }
            return new long[] {System.nanoTime() - started};
        }
    }

    long[] countCommitted(int expected) {
        try (var consumer = reader(Map.of("isolation.level", "read_committed"))) {
            long records = 0;
            while (records < expected) {
                int polled = consumer.poll(PATIENCE).count();
                if (polled == 0) break;
                records += polled;
            }
            return new long[] {records};
        }
    }

    ProducerRecord<String, byte[]> keyed(int number, byte[] value) {
        return new ProducerRecord<>(topic, Integer.toString(number), value);
    }

    KafkaProducer<String, byte[]> producer(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        config.put("bootstrap.servers", bootstrap);
        var producer = new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer());
        producer.partitionsFor(topic);
        return producer;
    }

    KafkaConsumer<String, byte[]> consumer(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        config.putAll(Map.of("bootstrap.servers", bootstrap, "auto.offset.reset", "earliest"));
        return new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer());
    }

    // A consumer of all partitions, in no group.
    KafkaConsumer<String, byte[]> reader(Map<String, Object> settings) {
        var consumer = consumer(settings);
        var partitions = consumer.partitionsFor(topic).stream();
        consumer.assign(partitions.map(p -> new TopicPartition(topic, p.partition())).toList());
        return consumer;
    }
}
