package interop;

import static interop.Checks.check;
import static interop.Checks.same;

import interop.Model.PushConfig;
import interop.Model.Task;
import java.util.ArrayList;
import java.util.List;

/** The scenarios of push configs and their notifications. */
final class PushScenarios extends Session {
    // The SDK pads a shorter id with a space, which makes its own HTTP+JSON URL invalid.
    private static final String FIRST_ID = "aa";
    private static final String SECOND_ID = "bb";

    private final Webhook webhook;

    PushScenarios(Connection agent, Webhook webhook) {
        super(agent);
        this.webhook = webhook;
    }

    void setGet() throws Exception {
        setThenGet(FIRST_ID);
    }

    void getById() throws Exception {
        setThenGet(FIRST_ID, SECOND_ID);
    }

    private PushConfig addPushConfig(Task task, String id, boolean authenticated) throws Exception {
        PushConfig config = new PushConfig(task.id(), id, webhook.url, "token-1",
                authenticated ? List.of("Bearer") : null, authenticated ? "not-a-secret" : null);
        same(calls.setPushConfig(config), config, "created config");
        return config;
    }

    private void setThenGet(String... ids) throws Exception {
        Task task = start("ask");
        List<PushConfig> configs = new ArrayList<>();
        for (String id : ids) {
            configs.add(addPushConfig(task, id, true));
        }
        for (PushConfig config : configs) {
            same(agent.getPushConfig(task.id(), config.id()), config, "fetched config");
        }
    }

    private Task withTwoPushConfigs() throws Exception {
        Task task = start("ask");
        addPushConfig(task, FIRST_ID, true);
        addPushConfig(task, SECOND_ID, true);
        return task;
    }

    private List<String> pushConfigIds(Task task) throws Exception {
        return calls.listPushConfigs(task.id()).stream().map(PushConfig::id).sorted().toList();
    }

    void delete() throws Exception {
        Task task = withTwoPushConfigs();
        agent.deletePushConfig(task.id(), FIRST_ID);
        same(pushConfigIds(task), List.of(SECOND_ID), "listed after delete");
    }

    void list() throws Exception {
        same(pushConfigIds(withTwoPushConfigs()), List.of(FIRST_ID, SECOND_ID), "listed");
    }

    void delivery() throws Exception {
        Task task = start("ask");
        // The JS 1 agent sends the token only when there is no authentication.
        addPushConfig(task, FIRST_ID, false);
        answer(task);
        for (int tries = 0; webhook.deliveries.stream().noneMatch(each -> Calls.isCompletion(each.body())); tries++) {
            check(tries < 60, "no completion in the client's version among " + webhook.deliveries);
            Thread.sleep(50);
        }
        for (Webhook.Delivery delivery : webhook.deliveries) {
            same(delivery.token(), "token-1", "token header");
            check(Calls.isNotification(delivery.body()), "not in the client's version: " + delivery);
        }
    }
}
