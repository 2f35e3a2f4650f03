// nostr-tools opens the event on standard input, and answers its author with the same text.
import { readFileSync } from "node:fs";
import { finalizeEvent, nip44, verifyEvent } from "nostr-tools";

const { secret, event } = JSON.parse(readFileSync(0, "utf8"));
const key = Uint8Array.from(Buffer.from(secret, "hex"));
const conversation = nip44.v2.utils.getConversationKey(key, event.pubkey);
const text = nip44.v2.decrypt(event.content, conversation);
const draft = {
  kind: event.kind,
  created_at: event.created_at,
  tags: [["p", event.pubkey]],
  content: nip44.v2.encrypt(text, conversation),
};
console.log(JSON.stringify({ valid: verifyEvent(event), text, answer: finalizeEvent(draft, key) }));
