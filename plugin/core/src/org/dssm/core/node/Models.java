package org.dssm.core.node;

import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.model.Model;

/**
 * Holds in memory exactly the models that a deployment or an ingest pipeline names. They load in
 * the background, so no search or write ever waits for one, or can cause one to be loaded.
 */
public final class Models {
  private static final long FIRST_RETRY_MILLIS = 250;
  private static final long LONGEST_RETRY_MILLIS = 10_000;

  private static final class Slot {
    volatile Model model;
    volatile String error;
    volatile int failures;

    Map<String, Object> snapshot() {
      Model loaded = model;
      if (loaded != null) {
        return Map.of("loaded", true, "size_in_bytes", loaded.bytes());
      }
      String problem = Objects.toString(error, "loading");
      return Map.of("loaded", false, "failures", failures, "error", problem);
    }
  }

  private final Map<String, Slot> slots = new ConcurrentHashMap<>();
  private final ModelIndex index;
  private final Host host;
  private final Runnable onLoaded;

  Models(Host host, Runnable onLoaded) {
    this.index = new ModelIndex(host);
    this.host = host;
    this.onLoaded = onLoaded;
  }

  /** The model with this id, or null unless it is loaded. */
  public Model get(String id) {
    Slot slot = slots.get(id);
    return slot == null ? null : slot.model;
  }

  /** Those of these models that are loaded. */
  public List<Model> loaded(List<String> ids) {
    return ids.stream().map(this::get).filter(Objects::nonNull).toList();
  }

  /** Whether a loaded model has its vectors in this field. */
  boolean hasTower(String field) {
    return slots.values().stream()
        .map(slot -> slot.model)
        .anyMatch(model -> model != null && model.vectorField().equals(field));
  }

  /** Starts to load the models that are newly named, and forgets those that no longer are. */
  void follow(ClusterView cluster, Deployments deployments) {
    Set<String> wanted = new HashSet<>();
    deployments.published().forEach(deployment -> wanted.addAll(deployment.models()));
    cluster.ingestPipelines().forEach(pipeline -> findModels(pipeline, wanted));
    slots.keySet().retainAll(wanted);
    for (String id : wanted) {
      Slot slot = new Slot();
      if (slots.putIfAbsent(id, slot) == null) {
        schedule(id, slot, 0);
      }
    }
  }

  Map<String, Object> snapshot() {
    Map<String, Object> models = new TreeMap<>();
    slots.forEach((id, slot) -> models.put(id, slot.snapshot()));
    return models;
  }

  private static void findModels(Object config, Set<String> ids) {
    if (config instanceof List<?> items) {
      items.forEach(item -> findModels(item, ids));
    } else if (config instanceof Map<?, ?> object) {
      if (object.get(Embedder.PROCESSOR) instanceof Map<?, ?> options
          && options.get("models") instanceof List<?> models) {
        models.forEach(id -> ids.add(String.valueOf(id)));
      }
      object.values().forEach(value -> findModels(value, ids));
    }
  }

  private void schedule(String id, Slot slot, long millis) {
    host.schedule(Duration.ofMillis(millis), () -> load(id, slot));
  }

  /** One at a time, so that two models can't both be given the last of the room. */
  private synchronized void load(String id, Slot slot) {
    if (slots.get(id) != slot) {
      return;
    }
    try {
      slot.model = index.read(id, roomLeft());
      host.log().info("loaded model [" + id + "]");
      onLoaded.run();
    } catch (RuntimeException e) {
      retryLater(id, slot, Objects.toString(e.getMessage(), e.toString()));
    }
  }

  /** Models may take a quarter of the heap. */
  private long roomLeft() {
    long used =
        slots.values().stream()
            .map(slot -> slot.model)
            .filter(Objects::nonNull)
            .mapToLong(Model::bytes)
            .sum();
    return Runtime.getRuntime().maxMemory() / 4 - used;
  }

  private void retryLater(String id, Slot slot, String error) {
    if (!error.equals(slot.error)) {
      host.log().warn("model [" + id + "] is not loaded, and will be tried again: " + error, null);
    }
    slot.error = error;
    int doublings = Math.min(slot.failures++, 16);
    schedule(id, slot, Math.min(FIRST_RETRY_MILLIS << doublings, LONGEST_RETRY_MILLIS));
  }
}
