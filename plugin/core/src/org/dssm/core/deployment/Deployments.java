package org.dssm.core.deployment;

import java.util.Collection;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Predicate;
import org.dssm.core.Json;
import org.dssm.core.Stats;
import org.dssm.core.Traffic;

/**
 * The deployments in one state of the cluster, and which index belongs to which. The twin of
 * membership.py.
 *
 * <p>Each is published in the {@code _meta} of a component template that no index uses. So nothing
 * of it is on an index, for a copy to inherit, and one write switches every search.
 */
public final class Deployments {
  private static final String PREFIX = "dssm_deployment-";

  /** Parses each state once, when it is first asked for. */
  public static final class Reader {
    private final Filter.Parser filters;
    private final Function<String, Map<String, Object>> objects;
    private final Stats stats;
    private volatile Deployments latest;

    public Reader(
        Filter.Parser filters, Function<String, Map<String, Object>> objects, Stats stats) {
      this.filters = filters;
      this.objects = objects;
      this.stats = stats;
    }

    public Deployments in(ClusterView cluster) {
      Deployments known = latest;
      if (known == null || !known.cluster.equals(cluster)) {
        known = new Deployments(cluster, this);
        latest = known;
      }
      return known;
    }
  }

  private final ClusterView cluster;
  private final Map<String, Deployment> published = new TreeMap<>();
  private final Format1Deployments unmigrated;
  private final Map<IndexId, Optional<Deployment>> members = new ConcurrentHashMap<>();

  private Deployments(ClusterView cluster, Reader reader) {
    this.cluster = cluster;
    for (String template : cluster.componentTemplates()) {
      try {
        if (template.startsWith(PREFIX)) {
          read(template, reader);
        }
      } catch (RuntimeException e) {
        reader.stats.warn("a deployment can't be read, so its searches keep BM25's order", e);
      }
    }
    unmigrated = Format1Deployments.in(cluster, published.keySet(), reader.filters, reader.stats);
  }

  private void read(String template, Reader reader) {
    Json meta = new Json(template, cluster.metaOf(template));
    if (meta.keys().contains("plugin")) {
      String name = template.substring(PREFIX.length());
      Json record = new Json("record", reader.objects.apply(meta.get("record").string()));
      published.put(name, Deployment.parse(meta.get("plugin"), record, reader.filters));
    }
  }

  public boolean isEmpty() {
    return published.isEmpty() && unmigrated.isEmpty();
  }

  public Collection<Deployment> published() {
    return published.values();
  }

  /** Whether there is a deployment of this name, in which searches can get this model. */
  public boolean has(String name, String model) {
    Deployment deployment = published.get(name);
    return deployment != null
        && (model.equals(Traffic.BM25) || deployment.models().contains(model));
  }

  /** The deployment that an index belongs to, or null. */
  public Deployment of(IndexId index) {
    return members.computeIfAbsent(index, this::find).orElse(null);
  }

  /** The deployment that has this mark, or null. */
  public Deployment marked(String mark) {
    for (Deployment deployment : published.values()) {
      if (deployment.mark().equals(mark)) {
        return deployment;
      }
    }
    return null;
  }

  /** One that names the index comes before one whose alias or pattern has it. */
  private Optional<Deployment> find(IndexId id) {
    IndexInfo index = cluster.index(id);
    if (index == null) {
      return Optional.empty();
    }
    return first(deployment -> deployment.names(index))
        .or(() -> unmigrated.of(index))
        .or(() -> first(deployment -> deployment.covers(index)));
  }

  private Optional<Deployment> first(Predicate<Deployment> claims) {
    return published.values().stream().filter(claims).findFirst();
  }
}
