import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs a transaction for each line of its input. Arguments: BOOTSTRAP TRANSACTIONAL_ID. */
public class Writer {
    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("transactional.id", args[1]);
        settings.put("batch.size", 300); // so that several batches are in flight
        settings.put("request.timeout.ms", 3000);
        settings.put("delivery.timeout.ms", 8000);
        settings.put("max.block.ms", 10_000);
        settings.put("reconnect.backoff.max.ms", 200);
        settings.put("retry.backoff.max.ms", 200);

        KafkaProducer<String, String> producer = null;
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                if (producer == null) {
                    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                    producer.initTransactions();
                }
                transact(producer, line.split(" "));
                System.out.println("done");
            } catch (KafkaException error) {
                try {
                    producer.abortTransaction();
                } catch (KafkaException | IllegalStateException fatal) {
                    producer.close(Duration.ZERO);
                    producer = null;
                }
                var cause = error.getCause() == null ? error : error.getCause();
                System.out.println(cause.getClass().getSimpleName());
            }
        }
    }

    static void transact(KafkaProducer<String, String> producer, String[] words) {
        producer.beginTransaction();
        for (int at = 1; at < words.length; at++) {
            var field = words[at].split(",", -1);
            var value = field[4].isEmpty() ? null : field[4];
            var record = new ProducerRecord<>(field[0], Integer.valueOf(field[1]), field[2], value);
            record.headers().add("id", field[3].getBytes());
            producer.send(record);
        }
        if (words[0].equals("commit")) {
            producer.commitTransaction();
        } else {
            producer.flush(); // so that there is something to hide
            producer.abortTransaction();
        }
    }
}
