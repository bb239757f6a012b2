package interop;

import io.a2a.server.ExtendedAgentCard;
import io.a2a.server.PublicAgentCard;
import io.a2a.server.agentexecution.AgentExecutor;
import io.a2a.server.agentexecution.RequestContext;
import io.a2a.server.events.EventQueue;
import io.a2a.server.tasks.TaskUpdater;
import io.a2a.spec.*;
import jakarta.enterprise.inject.Produces;
import jakarta.inject.Singleton;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The executor and the cards that the reference servers of SDK 0.3 ask for. */
@Singleton
public class Agent implements AgentExecutor {
    @Produces
    @PublicAgentCard
    static AgentCard publicCard() {
        return card("echo");
    }

    @Produces
    @ExtendedAgentCard
    static AgentCard extendedCard() {
        return card("echo", "extended");
    }

    private static AgentCard card(String... skills) {
        return new AgentCard.Builder()
                .name("java-v03")
                .description("Interop test agent")
                .version("1.0.0")
                .protocolVersion("0.3.0")
                .url(AgentMain.url)
                .preferredTransport(AgentMain.binding)
                .capabilities(new AgentCapabilities.Builder().streaming(true).pushNotifications(true).build())
                .supportsAuthenticatedExtendedCard(true)
                .defaultInputModes(List.of("*/*"))
                .defaultOutputModes(List.of("*/*"))
                .skills(Stream.of(skills)
                        .map(id -> new AgentSkill.Builder().id(id).name(id).description(id).tags(List.of("test")).build())
                        .toList())
                .build();
    }

    @Override
    public void execute(RequestContext context, EventQueue queue) {
        Turn turn = new Turn(context, queue, new TaskUpdater(context, queue));
        Behaviour.execute(Convert.fromSdk(context.getMessage()), context.getTaskId(), context.getTask() != null, turn);
    }

    @Override
    public void cancel(RequestContext context, EventQueue queue) {
        Behaviour.stop(context.getTaskId());
        new TaskUpdater(context, queue).cancel();
    }

    private record Turn(RequestContext context, EventQueue queue, TaskUpdater updater) implements Behaviour.Turn {
        @Override
        public void reply(List<Model.Part> parts, Map<String, Object> metadata) {
            queue.enqueueEvent(Convert.toSdk(new Model.Message("AGENT", null, context.getContextId(), parts, metadata)));
        }

        @Override
        public void submit() {
            queue.enqueueEvent(new Task.Builder()
                    .id(context.getTaskId())
                    .contextId(context.getContextId())
                    .status(new TaskStatus(TaskState.SUBMITTED))
                    .history(context.getMessage())
                    .build());
        }

        @Override
        public void status(String state, String words) {
            Message message = words == null ? null : updater.newAgentMessage(List.of(new TextPart(words)), null);
            updater.updateStatus(TaskState.valueOf(state), message, !state.equals("WORKING"));
        }

        @Override
        public void artifact(List<Model.Part> parts, String id, String name, Boolean append, Boolean lastChunk) {
            updater.addArtifact(Convert.toSdk(parts), id, name, null, append, lastChunk);
        }
    }
}
