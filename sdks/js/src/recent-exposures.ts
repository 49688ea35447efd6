/** Who was exposed lately, in memory that stays bounded however many users there are. */

const GENERATION_SIZE = 100_000;

export interface Seen {
  readonly group: string | null;
  readonly phase: number | null;
  /** Where the unit is not the user. */
  readonly unitId?: string | null;
}

type Generation = Map<string, Map<string, Seen>>;

/** Holds the last `GENERATION_SIZE` pairs of experiment and user, and at most twice as many. */
export class RecentExposures {
  private young: Generation = new Map();
  private old: Generation = new Map();
  private size = 0;

  get(experiment: string, userId: string): Seen | undefined {
    return this.young.get(experiment)?.get(userId) ?? this.old.get(experiment)?.get(userId);
  }

  /** Whether it is new. A user who comes with another unit is, as the server must link the two. */
  add(experiment: string, userId: string, seen: Seen): boolean {
    let users = this.young.get(experiment);
    if (!users) this.young.set(experiment, (users = new Map<string, Seen>()));
    const recent = users.get(userId);
    const before = recent ?? this.old.get(experiment)?.get(userId);
    if (recent !== seen) users.set(userId, seen);
    if (!recent && ++this.size >= GENERATION_SIZE) this.startGeneration();
    return (
      before?.group !== seen.group || before.phase !== seen.phase || before.unitId !== seen.unitId
    );
  }

  /** The user's next exposure is new again. */
  forget(experiment: string, userId: string): void {
    this.young.get(experiment)?.delete(userId);
    this.old.get(experiment)?.delete(userId);
  }

  clear(): void {
    this.young.clear();
    this.startGeneration();
  }

  private startGeneration(): void {
    [this.old, this.young, this.size] = [this.young, new Map<string, Map<string, Seen>>(), 0];
  }
}
