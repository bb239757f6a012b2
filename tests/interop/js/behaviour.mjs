// What the agents do, independent of protocol generation.
import { setTimeout as sleep } from 'node:timers/promises';
import { AGENT_FILE, CHUNKS, digest } from './common.mjs';

const SLOW_TICK_MS = 200;
const SLOW_TICKS = 50;

/**
 * Build an SDK AgentExecutor. `adapt(requestContext, eventBus)` returns one turn:
 * { command, parts, files, textPart, filePart, reply, open, status, artifact }, in its SDK's types.
 * `files` holds the bytes of each inline file.
 */
export function executor(adapt) {
  const unfinished = new Map(); // task id -> request context of its latest turn

  async function work(turn, { taskId, task }) {
    const echo = () => {
      turn.artifact({ artifactId: 'echo', name: 'echo', parts: turn.parts }, false, true);
      turn.status('completed');
    };
    const addChunks = async (...numbers) => {
      for (const n of numbers) {
        turn.artifact({ artifactId: 'chunks', parts: [turn.textPart(CHUNKS[n])] }, n > 0, n === CHUNKS.length - 1);
        await sleep(20);
      }
    };
    if (task && turn.command !== 'more') return echo(); // Any follow-up completes the task.
    switch (turn.command) {
      case 'draft':
        await addChunks(0);
      // The draft then asks, as the next case does.
      case 'ask':
        turn.status('input-required', 'Which one?');
        return 'paused';
      case 'fail':
        return turn.status('failed', 'Failed on request.');
      case 'stream':
        turn.status('working');
        await addChunks(0, 1, 2);
        return turn.status('completed');
      case 'more':
        await addChunks(1, 2);
        return turn.status('completed');
      case 'slow':
        for (let n = 0; n < SLOW_TICKS; n++) {
          turn.status('working');
          await sleep(SLOW_TICK_MS);
          if (!unfinished.has(taskId)) return; // cancelled
        }
        return turn.status('completed');
      default:
        return echo();
    }
  }

  return {
    async execute(context, bus) {
      console.log('received a message'); // counted by test_validator.py
      const turn = adapt(context, bus);
      if (turn.command === 'reply' && !context.task) return turn.reply(turn.parts);
      if (turn.command === 'digest' && !context.task) {
        return turn.reply([turn.textPart(digest(Buffer.concat(turn.files))), turn.filePart(AGENT_FILE)]);
      }
      unfinished.set(context.taskId, context);
      turn.open();
      if ((await work(turn, context)) !== 'paused') unfinished.delete(context.taskId);
    },
    async cancelTask(taskId, bus) {
      const context = unfinished.get(taskId);
      if (unfinished.delete(taskId)) adapt(context, bus).status('canceled');
      else bus.finished();
    },
  };
}
