package org.dssm.core.deployment;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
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
  private final Reader reader;
  private final Map<IndexId, Membership> members = new ConcurrentHashMap<>();

  /** A search's way to an index. Either part may be null. */
  public record Route(Deployment deployment, Filter aliasFilter) {}

  /**
   * @param index null if it is gone
   * @param all every deployment that serves any of its searches
   * @param whole the route of a search through no alias
   */
  private record Membership(
      IndexInfo index, List<Deployment> all, Route whole, Map<String, Route> byAlias) {}

  private Deployments(ClusterView cluster, Reader reader) {
    this.cluster = cluster;
    this.reader = reader;
    for (String template : cluster.componentTemplates()) {
      try {
        if (template.startsWith(PREFIX)) {
          read(template);
        }
      } catch (RuntimeException e) {
        reader.stats.warn("a deployment can't be read, so its searches keep BM25's order", e);
      }
    }
  }

  private void read(String template) {
    Json meta = new Json(template, cluster.metaOf(template));
    if (meta.keys().contains("plugin")) {
      String name = template.substring(PREFIX.length());
      Json record = new Json("record", reader.objects.apply(meta.get("record").string()));
      published.put(name, Deployment.parse(meta.get("plugin"), record, reader.filters));
    }
  }

  public boolean isEmpty() {
    return published.isEmpty();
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

  /** The deployments of an index: that of the whole, and those of its filtered aliases. */
  public List<Deployment> of(IndexId index) {
    return members.computeIfAbsent(index, this::find).all;
  }

  /** Which deployment serves an index in a search of these targets. */
  public Route route(IndexId index, List<String> targets) {
    Membership found = members.computeIfAbsent(index, this::find);
    String alias = found.all.isEmpty() ? null : found.index.onlyAlias(targets);
    return alias == null
        ? found.whole
        : found.byAlias.computeIfAbsent(alias, absent -> through(alias, found));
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
  private Membership find(IndexId id) {
    IndexInfo index = cluster.index(id);
    if (index == null) {
      return new Membership(null, List.of(), new Route(null, null), Map.of());
    }

    Optional<Deployment> whole =
        matching(deployment -> deployment.names(index))
            .findFirst()
            .or(() -> matching(one -> !one.isFiltered() && one.covers(index)).findFirst());
    Stream<Deployment> filtered = matching(one -> one.isFiltered() && one.covers(index));
    List<Deployment> all = Stream.concat(whole.stream(), filtered).toList();
    return new Membership(
        index, all, new Route(whole.orElse(null), null), new ConcurrentHashMap<>());
  }

  private Route through(String alias, Membership found) {
    Deployment deployment =
        found.all.stream()
            .filter(one -> one.isFiltered() && one.expressions().contains(alias))
            .findFirst()
            .orElse(found.whole.deployment);
    TableVersion table = deployment == null ? null : deployment.options().table();
    boolean mayGiveContext = table != null && table.contextField() != null;
    String filter = mayGiveContext ? found.index.filters().apply(alias) : null;
    return new Route(
        deployment,
        filter == null
            ? null
            : reader.filters.parse(new Json(alias, reader.objects.apply(filter))));
  }

  private Stream<Deployment> matching(Predicate<Deployment> claims) {
    return published.values().stream().filter(claims);
  }
}
