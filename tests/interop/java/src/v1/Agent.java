package interop;

import io.a2a.server.ExtendedAgentCard;
import io.a2a.server.PublicAgentCard;
import io.a2a.server.agentexecution.AgentExecutor;
import io.a2a.server.agentexecution.RequestContext;
import io.a2a.server.tasks.AgentEmitter;
import io.a2a.spec.*;
import jakarta.enterprise.inject.Produces;
import jakarta.inject.Singleton;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The executor and the cards that the request handlers of SDK 1.x ask for. */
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
        return AgentCard.builder()
                .name("java-v1")
                .description("Interop test agent")
                .version("1.0.0")
                .supportedInterfaces(List.of(new AgentInterface(AgentMain.binding, AgentMain.url)))
                .capabilities(AgentCapabilities.builder().streaming(true).pushNotifications(true).extendedAgentCard(true).build())
                .defaultInputModes(List.of("*/*"))
                .defaultOutputModes(List.of("*/*"))
                .skills(Stream.of(skills)
                        .map(id -> AgentSkill.builder().id(id).name(id).description(id).tags(List.of("test")).build())
                        .toList())
                .build();
    }

    @Override
    public void execute(RequestContext context, AgentEmitter emitter) {
        Turn turn = new Turn(context, emitter);
        Behaviour.execute(Convert.fromSdk(context.getMessage()), context.getTaskId(), context.getTask() != null, turn);
    }

    @Override
    public void cancel(RequestContext context, AgentEmitter emitter) {
        Behaviour.stop(context.getTaskId());
        emitter.cancel();
    }

    private record Turn(RequestContext context, AgentEmitter emitter) implements Behaviour.Turn {
        @Override
        public void reply(List<Model.Part> parts, Map<String, Object> metadata) {
            emitter.sendMessage(Convert.toSdk(new Model.Message("AGENT", null, context.getContextId(), parts, metadata)));
        }

        @Override
        public void submit() {
            emitter.addTask(emitter.taskBuilder()
                    .status(new TaskStatus(TaskState.TASK_STATE_SUBMITTED))
                    .history(List.of(context.getMessage()))
                    .build());
        }

        @Override
        public void status(String state, String words) {
            Message message = words == null ? null : emitter.newAgentMessage(List.of(new TextPart(words)), null);
            emitter.updateStatus(TaskState.valueOf("TASK_STATE_" + state), message);
        }

        @Override
        public void artifact(List<Model.Part> parts, String id, String name, Boolean append, Boolean lastChunk) {
            emitter.addArtifact(Convert.toSdk(parts), id, name, null, append, lastChunk);
        }
    }
}
