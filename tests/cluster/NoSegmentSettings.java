import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a topic's segment.* settings, as MSK Serverless does. */
public class NoSegmentSettings implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        for (String key : topic.configs().keySet()) {
            if (key.startsWith("segment.") && !topic.topic().startsWith("__")) {
                throw new PolicyViolationException(key + " cannot be set");
            }
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
