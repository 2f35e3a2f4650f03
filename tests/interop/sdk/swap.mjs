// The official swap client, driven as peer.mjs is. Its bundle's path is the first argument.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

console.log = console.info = console.debug = console.error;

// The SDK falls back to public hosts wherever it is given none.
const local = (url) => {
  if (new URL(url.url ?? url).hostname !== "127.0.0.1") throw new Error(`not on loopback: ${url}`);
  return url;
};
const { fetch: anyFetch, WebSocket: AnySocket } = globalThis;
globalThis.fetch = async (url, options) => anyFetch(local(url), options);
globalThis.WebSocket = class extends AnySocket {
  constructor(url, ...rest) {
    super(local(url), ...rest);
  }
};

const swap = await import(pathToFileURL(process.argv[2]));
const { sdk } = swap;
globalThis.EventSource = swap.EventSource;

let wallet, identity, operator, indexer, operatorUrl, transport, emulatorPubkey, receiving;
const patience = () => ({ pollMs: 200, deadline: Date.now() / 1000 + 60 });
const hex = (bytes) => Buffer.from(bytes).toString("hex");

const commands = {
  async create(given) {
    operatorUrl = given.operatorUrl;
    operator = new sdk.RestArkProvider(operatorUrl);
    indexer = new sdk.RestIndexerProvider(operatorUrl);
    identity = sdk.MnemonicIdentity.fromMnemonic(given.mnemonic, { isMainnet: false });
    wallet = await sdk.Wallet.create({
      identity,
      arkProvider: operator,
      indexerProvider: indexer,
      onchainProvider: new sdk.EsploraProvider(given.esploraUrl, { forcePolling: true }),
      storage: {
        walletRepository: new sdk.InMemoryWalletRepository(),
        contractRepository: new sdk.InMemoryContractRepository(),
      },
      settlementConfig: false,
    });
  },
  use({ card, emulator }) {
    const { http, nostr } = card.transports;
    emulatorPubkey = emulator;
    transport = http
      ? swap.httpTransport(http.url)
      : swap.nostrRfqTransport({ relays: nostr.relays, solverPubkey: card.discovery_pubkey });
  },
  vtxos: async () => (await wallet.getVtxos()).map(({ value }) => ({ value })),
  async pay({ invoice }) {
    const paying = await swap.requestLightningSend(wallet, operatorUrl, transport, {
      invoice,
      emulatorPubkey,
    });
    await wallet.send({ address: paying.address, amount: paying.fundAmount });
    return swap.awaitRfqResolution(transport, paying.rfqId, patience());
  },
  async invoice({ sats }) {
    // The client has no reader of invoices: the test checks this one, and these are its claims.
    let quote;
    const listening = {
      requestQuote: async (request) => (quote = await transport.requestQuote(request)),
    };
    receiving = await swap.requestLightningReceive(wallet, operatorUrl, listening, {
      amount: sats,
      amountSide: "to",
      emulatorPubkey,
      covclaimdPubkey: Buffer.from(emulatorPubkey, "hex"),
      decodeInvoice: (raw) => ({
        raw,
        paymentHash: quote.profile.payment_hash,
        amountSats: quote.from_amount,
        expiresAt: quote.valid_until,
      }),
    });
    return { invoice: receiving.invoice, preimage: hex(receiving.secrets.preimage) };
  },
  claim: () =>
    swap.claimReceiveLockup(indexer, operator, {
      ...patience(),
      swapPkScript: receiving.swapPkScript,
      script: receiving.script,
      receiver: identity,
      preimage: receiving.secrets.preimage,
      destinationPkScript: sdk.ArkAddress.decode(receiving.payoutAddress).pkScript,
      expectedAmount: receiving.expectedAmount,
    }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...given } = JSON.parse(line);
  let reply;
  try {
    reply = { result: (await commands[command](given)) ?? null };
  } catch (error) {
    console.error(error);
    reply = { error: String(error) };
  }
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
process.exit(0);
