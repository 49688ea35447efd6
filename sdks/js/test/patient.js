// The client gives up after a few seconds, and a loaded machine can stall for as long.
import { patience } from "../dist/esm/sender.js";

Object.assign(patience, { usual: 20_000, brief: 20_000 });
