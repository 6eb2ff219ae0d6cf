import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A connector that writes the numbers below `limit` to `numbers`, from where it left off. */
public class Numbers extends SourceConnector {
    private Map<String, String> settings;

    public String version() { return "1"; }
    public ConfigDef config() { return new ConfigDef(); }
    public Class<Counter> taskClass() { return Counter.class; }
    public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
    public void start(Map<String, String> settings) { this.settings = settings; }
    public void stop() {}

    public static class Counter extends SourceTask {
        private static final Map<String, String> SOURCE = Map.of("source", "counter");
        private long next, limit;

        public String version() { return "1"; }
        public void stop() {}

        public void start(Map<String, String> settings) {
            var stored = context.offsetStorageReader().offset(SOURCE);
            next = stored == null ? 0 : (Long) stored.get("next");
            limit = Long.parseLong(settings.get("limit"));
        }

        public List<SourceRecord> poll() throws InterruptedException {
            if (next >= limit) {
                Thread.sleep(50);
                return null;
            }
            String value = Long.toString(next++);
            var offset = Map.of("next", next);
            return List.of(new SourceRecord(SOURCE, offset, "numbers", Schema.STRING_SCHEMA, value));
        }
    }
}
