package interop;

import io.a2a.client.http.A2AHttpClient;
import io.a2a.client.http.JdkA2AHttpClient;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** The SDK's own HTTP client, watched: it sends nothing outside the base URL, and it tells when a stream has ended. */
final class Http implements A2AHttpClient {
    private static final A2AHttpClient SDK = new JdkA2AHttpClient();

    private final String base;
    private final Map<String, String> headers;

    /** The exchange of the stream that was opened last. */
    CompletableFuture<?> stream;

    Http(String base, Map<String, String> headers) {
        this.base = base;
        this.headers = headers;
    }

    @Override
    public GetBuilder createGet() {
        return watch(GetBuilder.class, SDK.createGet());
    }

    @Override
    public PostBuilder createPost() {
        return watch(PostBuilder.class, SDK.createPost());
    }

    @Override
    public DeleteBuilder createDelete() {
        return watch(DeleteBuilder.class, SDK.createDelete());
    }

    private <T extends Builder<T>> T watch(Class<T> type, T builder) {
        builder.addHeaders(headers);
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, args) -> {
            if (method.getName().equals("url")) {
                Checks.checkUnder(base, (String) args[0]);
            }
            try {
                Object result = method.invoke(builder, args);
                if (result instanceof CompletableFuture<?> exchange) {
                    stream = exchange;
                }
                return result == builder ? proxy : result;
            } catch (InvocationTargetException error) {
                throw error.getCause();
            }
        }));
    }
}
