import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StreamPartitioner;

/** Copies a topic exactly once. Arguments: BOOTSTRAP FROM TO. */
public class Copier {
    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("application.id", "copier");
        settings.put("bootstrap.servers", args[0]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("commit.interval.ms", 300);
        settings.put("request.timeout.ms", 5000);
        settings.put("max.block.ms", 10_000);
        settings.put("session.timeout.ms", 6000);
        settings.put("heartbeat.interval.ms", 500);
        settings.put("reconnect.backoff.max.ms", 200);

        // A key ends in a number, which gave the original its partition.
        StreamPartitioner<String, String> asBefore = (topic, key, value, count) ->
            Optional.of(Set.of(Integer.parseInt(key.replaceAll(".*-", "")) % count));
        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[1]).to(args[2], Produced.streamPartitioner(asBefore));

        var streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> StreamThreadExceptionResponse.REPLACE_THREAD);
        streams.start();
    }
}
