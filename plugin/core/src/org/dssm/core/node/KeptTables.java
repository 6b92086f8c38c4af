package org.dssm.core.node;

import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.dssm.core.clicks.ClickTable;

/** Holds versions of click tables for a time, whether or not a deployment still names them. */
final class KeptTables {
  /** {@code until} is by {@link System#nanoTime}. */
  private record Kept(ClickTable table, long until) {
    long nanosLeft() {
      return until - System.nanoTime();
    }
  }

  private final Map<String, Kept> kept = new ConcurrentHashMap<>();
  private final Host host;

  KeptTables(Host host) {
    this.host = host;
  }

  /** Null unless it is kept. */
  ClickTable get(String id) {
    Kept found = kept.get(id);
    return found == null ? null : found.table;
  }

  List<ClickTable> all() {
    return kept.values().stream().map(Kept::table).toList();
  }

  /** Keeps a version for at least this long. */
  synchronized void keep(String id, ClickTable table, Duration time) {
    Kept earlier = kept.get(id);
    if (earlier == null || earlier.nanosLeft() < time.toNanos()) {
      kept.put(id, new Kept(table, System.nanoTime() + time.toNanos()));
    }
    if (earlier == null) {
      host.schedule(time, () -> expire(id));
    }
  }

  /** Lets go of the one whose time would end first. Returns false if there is none. */
  synchronized boolean dropOne() {
    return kept.entrySet().stream()
        .min(Comparator.comparingLong(entry -> entry.getValue().until))
        .map(first -> kept.remove(first.getKey()))
        .isPresent();
  }

  private synchronized void expire(String id) {
    Kept found = kept.get(id);
    long nanosLeft = found == null ? 0 : found.nanosLeft();
    if (nanosLeft > 0) {
      host.schedule(Duration.ofNanos(nanosLeft).plusMillis(1), () -> expire(id));
    } else {
      kept.remove(id);
    }
  }
}
