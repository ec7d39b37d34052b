// Written by `harnessd install`. It forwards opencode's hooks to harnessd's shims, and decides nothing.
import { spawn } from "node:child_process";

const SHIMS = {};

function run({ command, seconds }, payload) {
  return new Promise((resolve, reject) => {
    const child = spawn("/bin/sh", ["-c", command], { cwd: "/", timeout: seconds * 1000, killSignal: "SIGKILL" });
    const [output, errors] = [[], []];
    child.stdout.on("data", (part) => output.push(part));
    child.stderr.on("data", (part) => errors.push(part));
    child.on("error", reject);
    child.on("exit", (_, signal) => signal && reject(new Error("harnessd did not answer. Run `harnessd doctor`.")));
    child.on("close", (code) =>
      code === 0 ? resolve(Buffer.concat(output).toString()) : reject(new Error(Buffer.concat(errors).toString())),
    );
    child.stdin.on("error", () => {}); // the exit code tells
    child.stdin.end(JSON.stringify(payload));
  });
}

export const Harnessd = async ({ client, directory }) => {
  const sessions = new Map();
  const session = (id) => sessions.get(id) ?? sessions.set(id, {}).get(id);
  let servers = [];

  // Only a tool call is stopped by a failure.
  async function forward(shim, hook, input, output) {
    const { parent, reply, interrupted } = session(input.sessionID);
    const payload = { hook, directory, input, output, servers, parent, ...(shim === "stop" && { reply, interrupted }) };
    let answer;
    try {
      answer = JSON.parse((await run(SHIMS[shim], payload)) || "{}");
    } catch (error) {
      if (shim === "pre_tool") throw error;
      answer = { systemMessage: error.message };
    }
    if (answer.systemMessage) {
      client.tui.showToast({ body: { message: answer.systemMessage, variant: "warning" } }).catch(() => {});
    }
    return answer;
  }

  return {
    config: async (config) => {
      servers = Object.keys(config.mcp ?? {});
    },
    "chat.message": async (input, output) => {
      const state = Object.assign(session(input.sessionID), { reply: "", interrupted: false });
      if (!state.parent) state.digest ??= (await forward("session_start", "session.created", input)).context;
      const answer = await forward("prompt", "chat.message", input, output);
      if (answer.decision) {
        // opencode would hide a thrown error's message, so the reason takes the prompt's place.
        const { id, messageID, sessionID } = output.parts[0];
        const text = `The user's message was withheld. Tell them why, and do nothing else.\n${answer.reason}`;
        output.parts.splice(0, Infinity, { id, messageID, sessionID, type: "text", text });
      }
      state.context = answer.context;
    },
    "experimental.chat.system.transform": async (input, output) => {
      const { parent, context } = session(input.sessionID);
      output.system.push(...[session(parent ?? input.sessionID).digest, context].filter(Boolean));
    },
    "experimental.text.complete": async (input, output) => {
      session(input.sessionID).reply = output.text;
    },
    "tool.execute.before": async (input, output) => {
      const answer = await forward("pre_tool", "tool.execute.before", input, output);
      if (answer.decision) throw new Error(answer.reason);
      if (answer.context) session(input.sessionID).advice = answer.context;
    },
    "tool.execute.after": async (input, output) => {
      if (!output) return;
      const [answer, state] = [await forward("post_tool", "tool.execute.after", input, output), session(input.sessionID)];
      Object.assign(output, answer.output);
      for (const text of [state.advice, answer.context, answer.reason].filter(Boolean)) {
        if (Array.isArray(output.content)) output.content.push({ type: "text", text });
        else output.output += `\n\n${text}`;
      }
      state.advice = undefined;
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" || type === "session.updated") {
        const { id, parentID } = properties.info;
        if (parentID) session(id).parent = session(parentID).parent ?? parentID;
      } else if (type === "session.error") {
        session(properties.sessionID).interrupted = true;
      } else if (type === "session.idle") {
        const answer = await forward("stop", type, properties);
        const body = { parts: [{ type: "text", text: answer.reason }] };
        if (answer.decision) await client.session.prompt({ path: { id: properties.sessionID }, body });
      }
    },
  };
};
