package org.dssm.core.node;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.dssm.core.clicks.ClickPart;
import org.dssm.core.clicks.ClickTable;
import org.dssm.core.clicks.Clicks;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.TableVersion;
import org.dssm.core.model.Model;

/**
 * Holds in memory the models and the versions of click tables that a deployment or an ingest
 * pipeline names. They load in the background, so no search or write ever waits for one, or can
 * cause one to be loaded.
 */
public final class Models {
  /** A search that began before a rollback may still be on its way to this node's shards. */
  private static final Duration GRACE = Duration.ofSeconds(10);

  private final Loading<Model> models;
  private final Loading<ClickTable> tables;
  private final KeptTables kept;
  private final ModelIndex index;

  Models(Host host, Runnable onLoaded) {
    kept = new KeptTables(host);
    index = new ModelIndex(host);
    models = new Loading<>(host, index, "model", onLoaded);
    tables = new Loading<>(host, index, "click table", () -> {});
  }

  /** The model with this id, or null unless it is loaded. */
  public Model get(String id) {
    return models.get(id);
  }

  /** A version of a table or, for null, the model's own clicks. Null unless they are loaded. */
  public Clicks clicks(String table, String model) {
    if (table != null) {
      return table(table);
    }
    Model loaded = get(model);
    return loaded == null ? null : loaded.ownClicks();
  }

  /** Null unless it is loaded, or kept. */
  ClickTable table(String id) {
    ClickTable named = tables.get(id);
    return named == null ? kept.get(id) : named;
  }

  /** Holds on to a version for a time after it is replaced, unless its room is needed. */
  void keep(String id, Duration time) {
    ClickTable table = table(id);
    if (table != null) {
      kept.keep(id, table, time);
    }
  }

  /** Those of these models that are loaded. */
  public List<Model> loaded(List<String> ids) {
    return ids.stream().map(this::get).filter(Objects::nonNull).toList();
  }

  /** Whether a loaded model has its vectors in this field. */
  boolean hasTower(String field) {
    return models.all().anyMatch(model -> model.vectorField().equals(field));
  }

  /** Starts to load what is newly named, and forgets what no longer is. */
  void follow(ClusterView cluster, Deployments deployments) {
    Set<String> ids = new HashSet<>();
    Map<String, Supplier<ClickTable>> wantedTables = new HashMap<>();
    for (Deployment deployment : deployments.published()) {
      ids.addAll(deployment.models());
      deployment.tables().forEach(version -> wantedTables.put(version.id(), () -> read(version)));
    }
    cluster.ingestPipelines().forEach(pipeline -> findModels(pipeline, ids));

    Map<String, Supplier<Model>> wantedModels = new HashMap<>();
    ids.forEach(id -> wantedModels.put(id, () -> index.read(id, this::makeRoom)));
    models.follow(wantedModels);
    tables.ids().stream()
        .filter(id -> !wantedTables.containsKey(id))
        .forEach(id -> keep(id, GRACE));
    tables.follow(wantedTables);
  }

  /** The state of each, as the stats show it. */
  Map<String, Object> snapshot() {
    return Map.of(
        "models", models.snapshot(Model::bytes),
        "clicks", tables.snapshot(table -> bytesOf(partsOf(List.of(table)))),
        "clicks_size_in_bytes", bytesOf(loadedParts()));
  }

  /** Versions share their base and their earlier deltas, so only the new parts are read. */
  private ClickTable read(TableVersion version) {
    List<TableVersion.Part> listed = version.parts();
    Map<String, ClickPart> known = loadedParts();
    known.keySet().retainAll(listed.stream().map(TableVersion.Part::id).toList());
    long needed =
        listed.stream().mapToLong(part -> known.containsKey(part.id()) ? 0 : part.size()).sum();
    makeRoom(needed);

    List<ClickTable.Faded> parts = new ArrayList<>();
    for (TableVersion.Part one : listed) {
      ClickPart part = known.computeIfAbsent(one.id(), absent -> index.read(one));
      parts.add(0, ClickTable.Faded.of(one.id(), part, one.scales()));
    }
    return new ClickTable(parts, version.idField(), version.isShared(), version.priors());
  }

  private Map<String, ClickPart> loadedParts() {
    return partsOf(Stream.concat(tables.all(), kept.all().stream()).toList());
  }

  private static Map<String, ClickPart> partsOf(List<ClickTable> tables) {
    Map<String, ClickPart> parts = new HashMap<>();
    tables.forEach(table -> table.parts().forEach(faded -> parts.put(faded.id(), faded.part())));
    return parts;
  }

  private static long bytesOf(Map<String, ClickPart> parts) {
    return parts.values().stream().mapToLong(ClickPart::bytes).sum();
  }

  /** Drops kept versions until so many bytes are free. Throws if that is not enough. */
  private void makeRoom(long bytes) {
    while (bytes > roomLeft()) {
      if (!kept.dropOne()) {
        throw new IllegalStateException(
            "it needs "
                + bytes
                + " bytes, and "
                + roomLeft()
                + " are left of the quarter of the heap that models and clicks may take");
      }
    }
  }

  /** Models and clicks may take a quarter of the heap. */
  private long roomLeft() {
    long used = models.all().mapToLong(Model::bytes).sum() + bytesOf(loadedParts());
    return Runtime.getRuntime().maxMemory() / 4 - used;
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
}
