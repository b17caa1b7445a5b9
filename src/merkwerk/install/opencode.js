// Written by `merkwerk install`, which replaces this file. `merkwerk uninstall` removes it.
const SETUP = {}

import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"

const PATIENCE_MS = 10_000
const MOST_SESSIONS = 100

export const Merkwerk = async ({ client, directory }) => {
  const starts = new Map()
  const captures = new Set()

  // Resolves to the text that the hook adds. It never rejects, so no failure reaches a prompt.
  const hook = (event, sessionID, fields) =>
    new Promise((resolve) => {
      if (!SETUP.events.includes(event)) return resolve("")
      const stdio = ["pipe", "pipe", "ignore"]
      const words = ["hook", event, ...SETUP.flags]
      const child = spawn(SETUP.program, words, { stdio, windowsHide: true })
      const chunks = []
      const timer = setTimeout(() => (child.kill(), finish()), PATIENCE_MS)
      const finish = () => (clearTimeout(timer), resolve(Buffer.concat(chunks).toString()))
      child.on("error", finish).on("close", finish)
      child.stdout.on("data", (chunk) => chunks.push(chunk))
      child.stdin.on("error", () => {})
      child.stdin.end(JSON.stringify({ session_id: sessionID, cwd: directory, ...fields }))
    })
      .then((reply) => (reply ? JSON.parse(reply).hookSpecificOutput.additionalContext : ""))
      .catch(() => "")

  const start = (sessionID) => {
    if (!starts.has(sessionID)) {
      if (starts.size >= MOST_SESSIONS) starts.delete(starts.keys().next().value)
      starts.set(sessionID, hook("SessionStart", sessionID))
    }
    return starts.get(sessionID)
  }

  const send = async (event, id) => {
    const [session, all] = await Promise.all([
      client.session.get({ path: { id } }),
      client.session.messages({ path: { id } }),
    ])
    if (session.data.parentID) return // a subagent's
    const messages = all.data.map(({ info, parts }) => ({
      info,
      parts: parts.filter((part) => part.type === "text"),
    }))
    await hook(event, id, { title: session.data.title, messages })
  }

  const capture = (event, id) => {
    if (!SETUP.events.includes(event)) return
    const running = send(event, id)
      .catch(() => {})
      .finally(() => captures.delete(running))
    captures.add(running)
  }

  return {
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const text = sessionID && (await start(sessionID))
      if (text) output.system.push(text)
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const prompt = typed.map((part) => part.text).join("\n")
      if (!prompt) return
      await start(sessionID)
      const text = await hook("UserPromptSubmit", sessionID, { prompt })
      if (!text) return
      // Parts are sorted by their ids, which begin with the time.
      const id = `${typed.at(-1).id.slice(0, 16)}z${randomBytes(7).toString("hex").slice(1)}`
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },
    "experimental.session.compacting": async ({ sessionID }) => capture("PreCompact", sessionID),
    event: async ({ event }) => {
      if (event.type === "session.idle") capture("Stop", event.properties.sessionID)
      if (event.type === "session.compacted") await hook("PostCompact", event.properties.sessionID)
    },
    // `opencode run` ends as soon as its session is idle.
    dispose: () => Promise.all(captures),
  }
}
