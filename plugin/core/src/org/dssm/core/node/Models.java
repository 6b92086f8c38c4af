package org.dssm.plugin;

import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.Logger;
import org.dssm.model.Model;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.ingest.IngestMetadata;
import org.opensearch.threadpool.ThreadPool;

/**
 * Holds in memory exactly the models that a deployment or an ingest pipeline names. They load in
 * the background, so no search or write ever waits for one, or can cause one to be loaded.
 */
final class Models {
  private static final Logger LOGGER = LogManager.getLogger(Models.class);
  private static final long FIRST_RETRY_MILLIS = 250;
  private static final long LONGEST_RETRY_MILLIS = 10_000;

  private static final class Slot {
    volatile Model model;
    volatile String error;
    volatile int failures;
  }

  private final Map<String, Slot> slots = new ConcurrentHashMap<>();
  private final ModelIndex index;
  private final ThreadPool threads;
  private final Runnable onLoaded;

  Models(ModelIndex index, ThreadPool threads, Runnable onLoaded) {
    this.index = index;
    this.threads = threads;
    this.onLoaded = onLoaded;
  }

  /** Null unless the model is loaded. */
  Model get(String id) {
    Slot slot = slots.get(id);
    return slot == null ? null : slot.model;
  }

  /** Whether a loaded model has its vectors in this field. */
  boolean hasTower(String field) {
    return slots.values().stream()
        .map(slot -> slot.model)
        .anyMatch(model -> model != null && model.vectorField().equals(field));
  }

  /** Starts to load the models that are newly named, and forgets those that no longer are. */
  void follow(Metadata metadata, Deployments deployments) {
    Set<String> wanted = new HashSet<>();
    deployments.published().forEach(deployment -> wanted.addAll(deployment.models()));
    IngestMetadata pipelines = metadata.custom(IngestMetadata.TYPE);
    if (pipelines != null) {
      pipelines
          .getPipelines()
          .values()
          .forEach(pipeline -> findModels(pipeline.getConfigAsMap(), wanted));
    }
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
    slots.forEach(
        (id, slot) -> {
          Model model = slot.model;
          models.put(
              id,
              model != null
                  ? Map.of("loaded", true, "size_in_bytes", model.bytes())
                  : Map.of(
                      "loaded",
                      false,
                      "failures",
                      slot.failures,
                      "error",
                      Objects.toString(slot.error, "loading")));
        });
    return models;
  }

  private static void findModels(Object config, Set<String> ids) {
    if (config instanceof List<?> items) {
      items.forEach(item -> findModels(item, ids));
    } else if (config instanceof Map<?, ?> object) {
      if (object.get(EmbedProcessor.TYPE) instanceof Map<?, ?> options
          && options.get("models") instanceof List<?> models) {
        models.forEach(id -> ids.add(String.valueOf(id)));
      }
      object.values().forEach(value -> findModels(value, ids));
    }
  }

  private void schedule(String id, Slot slot, long millis) {
    threads.scheduleUnlessShuttingDown(
        TimeValue.timeValueMillis(millis), ThreadPool.Names.GENERIC, () -> load(id, slot));
  }

  /** One at a time, so that two models can't both be given the last of the room. */
  private synchronized void load(String id, Slot slot) {
    if (slots.get(id) != slot) {
      return;
    }
    // The node reads as itself, whoever's request changed the cluster.
    ThreadContext.StoredContext caller = threads.getThreadContext().stashContext();
    try (caller) {
      long used =
          slots.values().stream()
              .map(other -> other.model)
              .filter(Objects::nonNull)
              .mapToLong(Model::bytes)
              .sum();
      slot.model = index.read(id, Runtime.getRuntime().maxMemory() / 4 - used);
      LOGGER.info("loaded model [{}]", id);
      onLoaded.run();
    } catch (RuntimeException e) {
      String error = Objects.toString(e.getMessage(), e.toString());
      if (!error.equals(slot.error)) {
        LOGGER.warn("model [{}] is not loaded, and will be tried again: {}", id, error);
      }
      slot.error = error;
      schedule(
          id,
          slot,
          Math.min(FIRST_RETRY_MILLIS << Math.min(slot.failures++, 16), LONGEST_RETRY_MILLIS));
    }
  }
}
