package org.dssm.plugin;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.function.Function;
import org.dssm.model.Experiment;
import org.dssm.model.Json;
import org.dssm.model.Mix;
import org.opensearch.common.xcontent.LoggingDeprecationHandler;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.QueryBuilder;

/**
 * How to rerank, as a deployment, a processor or a request says it. What is null is left to the
 * next of those.
 */
record RerankOptions(
    Boolean enabled,
    String words,
    String model,
    Float weight,
    Integer window,
    Boolean everyMatch,
    QueryBuilder pin,
    QueryBuilder bury,
    String clientId,
    String arm,
    Experiment experiment) {
  static final int DEFAULT_WINDOW = 100;
  static final int MAX_WINDOW = 10_000;
  static final RerankOptions NONE =
      new RerankOptions(null, null, null, null, null, null, null, null, null, null, null);
  static final List<String> OF_REQUEST =
      List.of("enabled", "words", "model", "weight", "window", "every_match", "client_id");
  static final List<String> OF_PROCESSOR =
      List.of(
          "enabled",
          "model",
          "weight",
          "window",
          "every_match",
          "pin",
          "bury",
          "arm",
          "experiment");

  static RerankOptions parse(Json options, List<String> known, NamedXContentRegistry registry) {
    for (String key : options.keys()) {
      if (!known.contains(key)) {
        throw new IllegalArgumentException(
            "[" + options.path() + "] has no option [" + key + "]; it has " + known);
      }
    }
    return new RerankOptions(
        optional(options.get("enabled"), Json::bool),
        optional(options.get("words"), Json::string),
        optional(options.get("model"), Json::string),
        optional(options.get("weight"), weight -> weight.number(0, Mix.MAX_WEIGHT)),
        optional(options.get("window"), window -> window.integer(1, MAX_WINDOW)),
        optional(options.get("every_match"), Json::bool),
        optional(options.get("pin"), filter -> query(filter, registry)),
        optional(options.get("bury"), filter -> query(filter, registry)),
        optional(
            options.get("client_id"),
            id -> id.value() instanceof Number number ? number.toString() : id.string()),
        optional(options.get("arm"), Json::string),
        optional(options.get("experiment"), Experiment::parse));
  }

  /**
   * These options, with the gaps filled from {@code base}. A weight chosen for one model is not
   * used for another.
   */
  RerankOptions over(RerankOptions base) {
    boolean sameModel = model == null || model.equals(base.model);
    return new RerankOptions(
        either(enabled, base.enabled),
        either(words, base.words),
        either(model, base.model),
        either(weight, sameModel ? base.weight : null),
        either(window, base.window),
        either(everyMatch, base.everyMatch),
        either(pin, base.pin),
        either(bury, base.bury),
        either(clientId, base.clientId),
        either(arm, base.arm),
        either(experiment, base.experiment));
  }

  RerankOptions in(Experiment.Arm served) {
    return new RerankOptions(
        enabled,
        words,
        served.model(),
        served.weight(),
        window,
        everyMatch,
        pin,
        bury,
        null,
        null,
        null);
  }

  private static <T> T either(T first, T second) {
    return first != null ? first : second;
  }

  private static <T> T optional(Json value, Function<Json, T> read) {
    return value.isNull() ? null : read.apply(value);
  }

  private static QueryBuilder query(Json filter, NamedXContentRegistry registry) {
    try (var json = JsonXContent.contentBuilder().value(filter.value());
        XContentParser parser =
            JsonXContent.jsonXContent.createParser(
                registry, LoggingDeprecationHandler.INSTANCE, json.toString())) {
      return AbstractQueryBuilder.parseInnerQueryBuilder(parser);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
