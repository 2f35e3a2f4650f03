// The official SDK's side of the benchmarks, driven by JSON lines.
// In: {"command": NAME, ...arguments}. Out: the result. A failure ends the process.
import { createInterface } from "node:readline";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

// The packages are installed once, beside the interoperability tests.
const require = createRequire(new URL("../tests/interop/sdk/", import.meta.url));
const sdk = require("@arkade-os/sdk");
globalThis.EventSource = require("eventsource").EventSource;
console.log = console.info = console.debug = console.error;

const bytes = (hex) => Uint8Array.from(Buffer.from(hex, "hex"));
const hex = (data) => Buffer.from(data).toString("hex");
const base64 = (data) => Buffer.from(data).toString("base64");
const psbt = (text) => sdk.Transaction.fromPSBT(Uint8Array.from(Buffer.from(text, "base64")));

let wallet, script, session;

const commands = {
  async payment({ secret, owner, signer, delay, checkpointScript, txid, amount, outputs }) {
    const identity = sdk.SingleKey.fromHex(secret);
    script ??= new sdk.DefaultVtxo.Script({
      pubKey: bytes(owner),
      serverPubKey: bytes(signer),
      csvTimelock: { type: "seconds", value: BigInt(delay) },
    });
    const { arkTx, checkpoints } = sdk.buildOffchainTx(
      [{ txid, vout: 0, value: amount, tapLeafScript: script.forfeit(), tapTree: script.encode() }],
      outputs.map(([sats, to]) => ({ amount: BigInt(sats), script: bytes(to) })),
      sdk.CSVMultisigTapscript.decode(bytes(checkpointScript)),
    );
    const signed = [await identity.sign(arkTx), await identity.sign(checkpoints[0])];
    return signed.map((tx) => base64(tx.toPSBT()));
  },

  // A session chooses its own key, so the round is made for it afterwards.
  async session() {
    session = sdk.SingleKey.fromRandomBytes().signerSession();
    return hex(await session.getPublicKey());
  },
  async branch({ commitment, nodes, sweepRoot, nonces }) {
    const tree = sdk.TxTree.create(nodes);
    const root = psbt(commitment);
    sdk.validateVtxoTxGraph(tree, root, bytes(sweepRoot));
    await session.init(tree, bytes(sweepRoot), root.getOutput(0).amount);
    await session.getNonces();
    for (const [txid, byKey] of Object.entries(nonces)) {
      const given = Object.entries(byKey).map(([key, nonce]) => [key, { pubNonce: bytes(nonce) }]);
      await session.aggregatedNonces(txid, new Map(given));
    }
    return (await session.sign()).size;
  },

  // Every provider is given, since a missing one falls back to a public host.
  async wallet({ operatorUrl, esploraUrl }) {
    wallet = await sdk.Wallet.create({
      identity: sdk.SingleKey.fromRandomBytes(),
      arkProvider: new sdk.RestArkProvider(operatorUrl),
      indexerProvider: new sdk.RestIndexerProvider(operatorUrl),
      onchainProvider: new sdk.EsploraProvider(esploraUrl, { forcePolling: true }),
      storage: {
        walletRepository: new sdk.InMemoryWalletRepository(),
        contractRepository: new sdk.InMemoryContractRepository(),
      },
      settlementConfig: false,
    });
    return wallet.getAddress();
  },
  cpuSeconds() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  },
  // Its subscription opens in the background, and nothing says when.
  async listen() {
    await wallet.getBalance();
    await sleep(500);
    return null;
  },
  // Read from its store, since `getBalance` would add requests of its own.
  async stored({ count, seconds }) {
    const [address, deadline] = [await wallet.getAddress(), Date.now() + seconds * 1000];
    for (;;) {
      const vtxos = await wallet.walletRepository.getVtxos(address);
      if (vtxos.length >= count || Date.now() > deadline) {
        return vtxos.reduce((sum, vtxo) => sum + vtxo.value, 0);
      }
      await sleep(5);
    }
  },
  available: async () => (await wallet.getBalance()).available,
  send: ({ address, sats, count }) =>
    Promise.all(Array.from({ length: count }, () => wallet.send({ address, amount: sats }))),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...parameters } = JSON.parse(line);
  process.stdout.write(JSON.stringify(await commands[command](parameters)) + "\n");
}
// The SDK's open streams would keep the process alive.
process.exit();
