import { noGroup } from "./engine/decision.js";
import type { ConfigDocument, Definition } from "./engine/definition.js";
import { compileExperiment, type Decide } from "./engine/evaluation.js";
import { parseExactly } from "./engine/values.js";
import { cause, type Log } from "./log.js";

export interface Experiment {
  definition: Definition;
  decide: Decide;
  /** Code that asks for it can go. */
  isOver: boolean;
}

/** One version of the config, replaced whole. An experiment is compiled when first asked for. */
export class Config {
  readonly storeId: string;
  readonly version: number;
  private readonly definitions: Map<string, Definition>;
  private readonly compiled = new Map<string, Experiment>();

  constructor(
    json: string,
    private readonly log: Log,
  ) {
    const { format, store_id, config_version, experiments } = parseExactly(
      json,
    ) as Partial<ConfigDocument>;
    if (format !== 1 || !store_id || config_version === undefined || !experiments) {
      throw new Error("not a config of assign, or one that needs a newer release");
    }
    [this.storeId, this.version] = [store_id, config_version];
    this.definitions = new Map(experiments.map((definition) => [definition.key, definition]));
  }

  experiment(key: string): Experiment | undefined {
    return this.compiled.get(key) ?? this.compile(key);
  }

  private compile(key: string): Experiment | undefined {
    const definition = this.definitions.get(key);
    if (!definition) return undefined;
    let decide: Decide;
    try {
      decide = compileExperiment(definition, this.version);
    } catch (error) {
      // A definition from a newer server must not break its neighbours.
      this.log.warn(`unsupported ${key}`, `Experiment ${key} gives the default: ${cause(error)}`);
      decide = () => noGroup(key, "unsupported", this.version);
    }
    const isOver = definition.status === "stopped" || definition.status === "archived";
    const experiment = { definition, decide, isOver };
    this.compiled.set(key, experiment);
    return experiment;
  }
}
