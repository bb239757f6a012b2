package interop;

import io.a2a.server.config.A2AConfigProvider;
import io.a2a.server.config.DefaultValuesConfigProvider;
import jakarta.annotation.Priority;
import jakarta.enterprise.inject.Alternative;
import jakarta.inject.Inject;
import jakarta.inject.Singleton;
import java.util.Optional;

/** The SDK's defaults, but with more threads: its pool stays at five, so three slow tasks would stall every client. */
@Singleton
@Alternative
@Priority(100)
public class Settings implements A2AConfigProvider {
    @Inject
    DefaultValuesConfigProvider defaults;

    @Override
    public Optional<String> getOptionalValue(String name) {
        return defaults.getOptionalValue(name.equals("a2a.executor.core-pool-size") ? "a2a.executor.max-pool-size" : name);
    }

    @Override
    public String getValue(String name) {
        return getOptionalValue(name).orElseThrow();
    }
}
