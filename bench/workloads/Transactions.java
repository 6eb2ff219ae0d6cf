// Usage: Transactions BOOTSTRAP TOPIC TRANSACTIONS RECORDS_EACH
// Times one producer's transactions, then counts the records that a read_committed consumer sees.

import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public class Transactions {
    public static void main(String[] args) {
        String bootstrap = args[0], topic = args[1];
        int transactions = Integer.parseInt(args[2]), recordsEach = Integer.parseInt(args[3]);
        long nanoseconds = write(bootstrap, topic, transactions, recordsEach);
        System.out.println(read(bootstrap, topic, transactions * recordsEach) + " " + nanoseconds);
    }

    static long write(String bootstrap, String topic, int transactions, int recordsEach) {
        Map<String, Object> config =
            Map.of("bootstrap.servers", bootstrap, "transactional.id", topic);
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
            producer.initTransactions();
            producer.partitionsFor(topic);
            long started = System.nanoTime();
            for (int n = 0; n < transactions; n++) {
                producer.beginTransaction();
                for (int i = 0; i < recordsEach; i++) {
                    producer.send(new ProducerRecord<>(topic, new byte[100]));
                }
                producer.commitTransaction();
            }
            return System.nanoTime() - started;
        }
    }

    static int read(String bootstrap, String topic, int expected) {
        Map<String, Object> config = Map.of(
            "bootstrap.servers", bootstrap,
            "isolation.level", "read_committed",
            "auto.offset.reset", "earliest");
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            int records = 0;
            while (records < expected) {
                int polled = consumer.poll(Duration.ofSeconds(30)).count();
                if (polled == 0) break;
                records += polled;
            }
            return records;
        }
    }
}
