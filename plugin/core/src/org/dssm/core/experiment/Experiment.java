package org.dssm.core.experiment;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.dssm.core.Json;
import org.dssm.core.clicks.Hashes;
import org.dssm.core.model.Curve;

/** An online experiment, and which arm a client is in. The twin of experiments/definition.py. */
public record Experiment(String name, List<Arm> arms, boolean interleaved) {
  /** With no model, it is BM25. */
  public record Arm(String name, String model, Float weight, int share) {}

  public static Experiment parse(Json json) {
    List<Arm> arms = json.get("arms").items().stream().map(Experiment::arm).toList();
    json.get("arms").require(arms.size() >= 2, "two arms or more");
    return new Experiment(json.get("name").string(), arms, json.get("interleaved").bool());
  }

  private static Arm arm(Json arm) {
    boolean bm25 = arm.get("model").isNull();
    return new Arm(
        arm.get("name").string(),
        bm25 ? null : arm.get("model").string(),
        bm25 ? null : arm.get("weight").number(0, Curve.MAX_WEIGHT),
        arm.get("share").integer(1, 10_000));
  }

  public Arm control() {
    return arms.get(0);
  }

  /** Null if there is none of that name. */
  public Arm named(String arm) {
    return arms.stream().filter(one -> one.name.equals(arm)).findFirst().orElse(null);
  }

  /** The arm that a client is always in, by the hash of its id and the arms' shares. */
  public Arm assign(String clientId) {
    long slot = Long.remainderUnsigned(hash(clientId), arms.stream().mapToInt(Arm::share).sum());
    int arm = 0;
    while (slot >= arms.get(arm).share) {
      slot -= arms.get(arm++).share;
    }
    return arms.get(arm);
  }

  /**
   * Seeds the coin of an interleaved search. It differs from query to query, by the id of the
   * control's best hit, and is the same for each page of one.
   */
  public long coinSeed(String clientId, String bestHit) {
    return hash(clientId + ":" + bestHit);
  }

  private long hash(String text) {
    byte[] salted = (name + ":" + text).getBytes(StandardCharsets.UTF_8);
    return ByteBuffer.wrap(Hashes.sha256(salted)).getLong();
  }
}
