package org.dssm.core.node;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.dssm.core.clicks.Hashes;
import org.dssm.core.deployment.TableVersion;
import org.dssm.core.query.Request.PointInTime;

/**
 * Has every page of a point in time read the version of the click table that its first page did.
 * Any node may coordinate the next page or score its hits, so all are told to keep that version.
 */
public final class PointsInTime {
  private static final int MAX_POINTS = 20_000;

  /** A search needn't repeat the {@code keep_alive} that its point in time was opened with. */
  private static final Duration SHORTEST = Duration.ofMinutes(5);

  private static final Duration LONGEST = Duration.ofHours(1);

  /** Says that the point in time with this hash reads a version, for so long from now. */
  public record Choice(long point, String version, Duration time) {}

  /** {@code until} is by {@link System#nanoTime}. */
  private record Chosen(String version, long until) {}

  /** The least recently used first. */
  private final Map<Long, Chosen> chosen = new LinkedHashMap<>(16, 0.75f, true);

  private final Models models;
  private volatile Consumer<Choice> otherNodes = choice -> {};

  PointsInTime(Models models) {
    this.models = models;
  }

  /** {@code otherNodes} must neither block nor throw. */
  public void tell(Consumer<Choice> otherNodes) {
    this.otherNodes = otherNodes;
  }

  /** The id of the version that a page reads. If its own is gone, that is the one that serves. */
  public String versionFor(PointInTime point, String deployment, TableVersion serving) {
    long hash = hashOf(point, deployment, serving);
    long nanos = Math.max(point.keepAlive().toNanos(), SHORTEST.toNanos());
    Duration time = Duration.ofNanos(Math.min(nanos, LONGEST.toNanos()));
    Chosen known = known(hash);
    if (known != null && known.until - System.nanoTime() >= time.toNanos()) {
      return known.version;
    }
    // For twice the time, so that most pages need tell no other node.
    Choice choice = adopt(new Choice(hash, serving.id(), time.multipliedBy(2)));
    otherNodes.accept(choice);
    return choice.version;
  }

  /** Takes a choice, or only its time if there is an earlier one. Returns the one that holds. */
  public synchronized Choice adopt(Choice choice) {
    Chosen known = known(choice.point);
    String version = known == null ? choice.version : known.version;
    models.keep(version, choice.time);
    chosen.put(choice.point, new Chosen(version, System.nanoTime() + choice.time.toNanos()));
    if (chosen.size() > MAX_POINTS) {
      chosen.remove(chosen.keySet().iterator().next());
    }
    return new Choice(choice.point, version, choice.time);
  }

  private synchronized Chosen known(long point) {
    Chosen found = chosen.get(point);
    return found == null || models.table(found.version) == null ? null : found;
  }

  /** A table that is keyed in another way ends the choice, so no tenant keeps shared clicks. */
  private static long hashOf(PointInTime point, String deployment, TableVersion table) {
    String all =
        "%s\0%s\0%s\0%s\0%s"
            .formatted(
                point.id(), deployment, table.idField(), table.contextField(), table.isShared());
    return ByteBuffer.wrap(Hashes.sha256(all.getBytes(StandardCharsets.UTF_8))).getLong();
  }
}
