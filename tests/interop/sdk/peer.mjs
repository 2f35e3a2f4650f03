// One wallet of the official SDK, driven by JSON lines.
// In: {"command": NAME, ...arguments}. Out: {"result": VALUE} or {"error": TEXT}.
import { createInterface } from "node:readline";
import { EventSource } from "eventsource";
import {
  EsploraProvider,
  InMemoryContractRepository,
  InMemoryWalletRepository,
  MnemonicIdentity,
  Ramps,
  RestArkProvider,
  RestDelegateProvider,
  RestIndexerProvider,
  Wallet,
} from "@arkade-os/sdk";

globalThis.EventSource = EventSource;
// Standard output carries replies only.
console.log = console.info = console.debug = console.error;

// The stock provider, except that a test can cut the line between submit and finalize.
class Operator extends RestArkProvider {
  dropFinalize = false;

  async finalizeTx(...request) {
    if (this.dropFinalize) throw new Error("finalize was dropped");
    return super.finalizeTx(...request);
  }
}

let operator, wallet;

const fees = async () => (await operator.getInfo()).fees;
const optionalAmount = (sats) => (sats == null ? undefined : BigInt(sats));

const commands = {
  // Every provider is given, since a missing one falls back to a public host.
  async create({ mnemonic, operatorUrl, esploraUrl, delegateUrl, walletMode }) {
    operator = new Operator(operatorUrl);
    wallet = await Wallet.create({
      identity: MnemonicIdentity.fromMnemonic(mnemonic, { isMainnet: false }),
      arkProvider: operator,
      indexerProvider: new RestIndexerProvider(operatorUrl),
      onchainProvider: new EsploraProvider(esploraUrl, { forcePolling: true }),
      storage: {
        walletRepository: new InMemoryWalletRepository(),
        contractRepository: new InMemoryContractRepository(),
      },
      delegateProvider: delegateUrl ? new RestDelegateProvider(delegateUrl) : undefined,
      walletMode,
      settlementConfig: false,
    });
  },
  address: () => wallet.getAddress(),
  boardingAddress: () => wallet.getBoardingAddress(),
  balance: () => wallet.getBalance(),
  async vtxos() {
    const vtxos = await wallet.getVtxos();
    return vtxos.map(({ txid, vout, value, script, virtualStatus }) => ({
      txid,
      vout,
      value,
      script,
      state: virtualStatus.state,
    }));
  },
  board: async () => new Ramps(wallet).onboard(await fees()),
  async settle({ outputs }) {
    if (!outputs) return wallet.settle();
    return wallet.settle({
      inputs: await wallet.getVtxos(),
      outputs: outputs.map(([address, sats]) => ({ address, amount: BigInt(sats) })),
    });
  },
  async send({ address, sats, finalize }) {
    operator.dropFinalize = !finalize;
    try {
      return await wallet.send({ address, amount: sats });
    } finally {
      operator.dropFinalize = false;
    }
  },
  offboard: async ({ address, sats }) =>
    new Ramps(wallet).offboard(address, await fees(), optionalAmount(sats)),
  async delegate({ seconds }) {
    const at = seconds == null ? undefined : new Date(Date.now() + 1000 * seconds);
    const manager = await wallet.getDelegateManager();
    const [vtxos, address] = await Promise.all([wallet.getVtxos(), wallet.getAddress()]);
    const { delegated, failed } = await manager.delegate(vtxos, address, at);
    if (failed.length) throw failed[0].error;
    return delegated.length;
  },
  // Units travel as digits, since a number would round them.
  issue: async ({ units, metadata }) =>
    (await wallet.assetManager.issue({ amount: BigInt(units), metadata })).assetId,
  sendAsset: ({ address, assetId, units, sats }) =>
    wallet.send({ address, amount: sats, assets: [{ assetId, amount: BigInt(units) }] }),
  assets: async () =>
    (await wallet.getBalance()).assets.map(({ assetId, amount }) => [assetId, String(amount)]),
  finalizePending: () => wallet.finalizePendingTxs(),
};

function reply(message) {
  const plain = (_, value) => (typeof value === "bigint" ? Number(value) : value);
  process.stdout.write(JSON.stringify(message, plain) + "\n");
}

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...parameters } = JSON.parse(line);
  try {
    reply({ result: (await commands[command](parameters)) ?? null });
  } catch (error) {
    console.error(command, error);
    reply({ error: String(error) });
  }
}
// The SDK's open streams would keep the process alive.
process.exit();
