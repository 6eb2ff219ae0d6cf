// Usage: Group BOOTSTRAP TOPIC MEMBERS PARTITIONS
// A group reads a topic to its end. The clock starts once every member has its share.

import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public class Group {
    static final Duration POLL = Duration.ofMillis(100);

    public static void main(String[] args) throws Exception {
        String bootstrap = args[0], topic = args[1];
        int members = Integer.parseInt(args[2]), share = Integer.parseInt(args[3]) / members;
        AtomicLong clock = new AtomicLong();
        // Passed twice, which leaves the time between the two.
        CyclicBarrier together =
            new CyclicBarrier(members, () -> clock.set(System.nanoTime() - clock.get()));

        ExecutorService threads = Executors.newFixedThreadPool(members);
        CompletionService<Long> results = new ExecutorCompletionService<>(threads);
        for (int n = 0; n < members; n++) {
            results.submit(() -> member(bootstrap, topic, share, together));
        }
        try {
            long records = 0;
            for (int n = 0; n < members; n++) records += results.take().get();
            System.out.println(records + " " + clock.get());
        } finally {
            threads.shutdownNow();
        }
    }

    static long member(String bootstrap, String topic, int share, CyclicBarrier together)
            throws Exception {
        Map<String, Object> config = Map.of(
            "bootstrap.servers", bootstrap,
            "group.id", topic,
            "auto.offset.reset", "earliest",
            "heartbeat.interval.ms", 200);
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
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
}
