import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import sun.misc.Signal;

public class Client {
    private static volatile boolean stopped;

    public static void main(String[] args) throws Exception {
        String bootstrap = args[0], topic = args[2];
        switch (args[1]) {
            case "produce" -> produce(bootstrap, topic, args[3], List.of(args).subList(4, args.length));
            case "consume" -> consume(bootstrap, topic, args[3]);
            case "share" -> share(bootstrap, topic, args[3]);
            case "transact" -> transact(bootstrap, topic, args[3], args[4]);
            default -> throw new IllegalArgumentException(args[1]);
        }
    }

    static void produce(String bootstrap, String topic, String value, List<String> codecs) throws Exception {
        for (String codec : codecs) {
            try (var producer = producer(bootstrap, "compression.type", codec)) {
                producer.send(new ProducerRecord<>(topic, codec, value)).get();
            }
        }
    }

    static void consume(String bootstrap, String topic, String group) {
        Signal.handle(new Signal("TERM"), signal -> stopped = true);
        try (var consumer = consumer(bootstrap, group)) {
            consumer.subscribe(List.of(topic));
            while (!stopped) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    String value = record.value() == null ? "NULL" : record.value();
                    System.out.println(record.partition() + " " + record.offset() + " " + record.key() + " " + value);
                }
            }
        }
    }

    static void share(String bootstrap, String topic, String group) {
        Signal.handle(new Signal("TERM"), signal -> stopped = true);
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "share.acknowledgement.mode", "explicit");
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!stopped) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    boolean isFirst = record.deliveryCount().get() == 1;
                    consumer.acknowledge(record, isFirst ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT);
                    if (!isFirst) {
                        System.out.println(record.partition() + " " + record.offset() + " " + record.key() + " " + record.value());
                    }
                }
            }
        }
    }

    static void transact(String bootstrap, String topic, String group, String ending) throws Exception {
        try (var producer = producer(bootstrap, "transactional.id", group); var consumer = consumer(bootstrap, group)) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(topic, ending, ending)).get();
            var offsets = Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(1));
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            if (ending.equals("commit")) {
                producer.commitTransaction();
            } else {
                producer.abortTransaction();
            }
        }
    }

    static KafkaProducer<String, String> producer(String bootstrap, String key, String value) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, key, value);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    static KafkaConsumer<String, String> consumer(String bootstrap, String group) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", bootstrap,
            "group.id", group,
            "auto.offset.reset", "earliest",
            "isolation.level", "read_committed",
            "auto.commit.interval.ms", 100,
            "heartbeat.interval.ms", 100);
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }
}
