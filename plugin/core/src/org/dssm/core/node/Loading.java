package org.dssm.core.node;

import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;

/** Holds the things of one kind that are wanted, and reads each in the background until it can. */
final class Loading<T> {
  private static final long FIRST_RETRY_MILLIS = 250;
  private static final long LONGEST_RETRY_MILLIS = 10_000;

  private final class Slot {
    final String id;
    final Supplier<T> read;
    volatile T loaded;
    volatile String error;
    volatile int failures;

    Slot(String id, Supplier<T> read) {
      this.id = id;
      this.read = read;
    }
  }

  private final Map<String, Slot> slots = new ConcurrentHashMap<>();
  private final Host host;
  private final Object lock;
  private final String kind;
  private final Runnable onLoaded;

  /** Those that share a {@code lock} load one at a time, so two can't get the last of the room. */
  Loading(Host host, Object lock, String kind, Runnable onLoaded) {
    this.host = host;
    this.lock = lock;
    this.kind = kind;
    this.onLoaded = onLoaded;
  }

  /** Null unless it is loaded. */
  T get(String id) {
    Slot slot = slots.get(id);
    return slot == null ? null : slot.loaded;
  }

  Set<String> ids() {
    return slots.keySet();
  }

  Stream<T> all() {
    return slots.values().stream().map(slot -> slot.loaded).filter(Objects::nonNull);
  }

  /** Starts to read those that are newly wanted, and forgets those that no longer are. */
  void follow(Map<String, Supplier<T>> wanted) {
    slots.keySet().retainAll(wanted.keySet());
    wanted.forEach(
        (id, read) -> {
          Slot slot = new Slot(id, read);
          if (slots.putIfAbsent(id, slot) == null) {
            schedule(slot, 0);
          }
        });
  }

  Map<String, Object> snapshot(ToLongFunction<T> bytes) {
    Map<String, Object> states = new TreeMap<>();
    for (Slot slot : slots.values()) {
      T loaded = slot.loaded;
      String problem = Objects.toString(slot.error, "loading");
      states.put(
          slot.id,
          loaded == null
              ? Map.of("loaded", false, "failures", slot.failures, "error", problem)
              : Map.of("loaded", true, "size_in_bytes", bytes.applyAsLong(loaded)));
    }
    return states;
  }

  private void schedule(Slot slot, long millis) {
    host.schedule(Duration.ofMillis(millis), () -> load(slot));
  }

  private void load(Slot slot) {
    synchronized (lock) {
      if (slots.get(slot.id) != slot) {
        return;
      }
      try {
        slot.loaded = slot.read.get();
        host.log().info("loaded " + kind + " [" + slot.id + "]");
        onLoaded.run();
      } catch (RuntimeException e) {
        retryLater(slot, Objects.toString(e.getMessage(), e.toString()));
      }
    }
  }

  private void retryLater(Slot slot, String error) {
    if (!error.equals(slot.error)) {
      String what = kind + " [" + slot.id + "]";
      host.log().warn(what + " is not loaded, and will be tried again: " + error, null);
    }
    slot.error = error;
    int doublings = Math.min(slot.failures++, 16);
    schedule(slot, Math.min(FIRST_RETRY_MILLIS << doublings, LONGEST_RETRY_MILLIS));
  }
}
