package org.dssm.core.deployment;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.dssm.core.Json;
import org.dssm.core.experiment.Experiment;
import org.dssm.core.model.Curve;
import org.dssm.core.model.Model;
import org.dssm.core.query.TextPlace;

/**
 * How to rerank, as a deployment, a processor or a request says it. What is null is left to the
 * next of those.
 */
public record RerankOptions(
    Boolean enabled,
    String words,
    String model,
    Float weight,
    Integer window,
    Boolean everyMatch,
    Boolean expand,
    Boolean rescue,
    Filter pin,
    Filter bury,
    String clientId,
    String arm,
    Experiment experiment,
    Map<String, TextPlace> places,
    Overrides overrides,
    String deployment,
    String context,
    String idField,
    TableVersion table,
    List<String> tableReaders,
    Filter aliasFilter) {
  public static final int MAX_WINDOW = 10_000;
  public static final RerankOptions NONE =
      new RerankOptions(
          null, null, null, null, null, null, null, null, null, null, null, null, null, null, null,
          null, null, null, null, null, null);
  private static final List<String> OF_REQUEST =
      List.of(
          "enabled",
          "words",
          "model",
          "weight",
          "window",
          "every_match",
          "expand",
          "rescue",
          "client_id",
          "context",
          "arm");
  private static final List<String> OF_OPERATOR =
      List.of(
          "enabled",
          "model",
          "weight",
          "window",
          "every_match",
          "expand",
          "rescue",
          "pin",
          "bury",
          "arm",
          "experiment",
          "places",
          "overrides",
          "deployment",
          "id_field",
          "table",
          "table_readers");

  /** Reads a request's {@code ext.dssm}, which has no filters. Throws if an option is wrong. */
  public static RerankOptions ofRequest(Map<String, Object> written) {
    return parse(new Json("ext.dssm", written), OF_REQUEST, filter -> null);
  }

  /** Reads the options of a deployment or a search processor. Throws if one is wrong. */
  public static RerankOptions ofOperator(Json written, Filter.Parser filters) {
    return parse(written, OF_OPERATOR, filters);
  }

  private static RerankOptions parse(Json options, List<String> known, Filter.Parser filters) {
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
        optional(options.get("weight"), weight -> weight.number(0, Curve.MAX_WEIGHT)),
        optional(options.get("window"), window -> window.integer(1, MAX_WINDOW)),
        optional(options.get("every_match"), Json::bool),
        optional(options.get("expand"), Json::bool),
        optional(options.get("rescue"), Json::bool),
        optional(options.get("pin"), filters::parse),
        optional(options.get("bury"), filters::parse),
        optional(options.get("client_id"), RerankOptions::text),
        optional(options.get("arm"), Json::string),
        optional(options.get("experiment"), Experiment::parse),
        optional(options.get("places"), RerankOptions::places),
        optional(options.get("overrides"), Overrides::new),
        optional(options.get("deployment"), Json::string),
        optional(options.get("context"), RerankOptions::text),
        optional(options.get("id_field"), Json::string),
        optional(options.get("table"), TableVersion::parse),
        optional(options.get("table_readers"), Json::strings),
        null);
  }

  /**
   * These options, with the gaps filled from {@code base}. A weight chosen for one model is not
   * used for another.
   */
  public RerankOptions over(RerankOptions base) {
    boolean sameModel = model == null || model.equals(base.model);
    return new RerankOptions(
        either(enabled, base.enabled),
        either(words, base.words),
        either(model, base.model),
        either(weight, sameModel ? base.weight : null),
        either(window, base.window),
        either(everyMatch, base.everyMatch),
        either(expand, base.expand),
        either(rescue, base.rescue),
        either(pin, base.pin),
        either(bury, base.bury),
        either(clientId, base.clientId),
        either(arm, base.arm),
        either(experiment, base.experiment),
        either(places, base.places),
        either(overrides, base.overrides),
        either(deployment, base.deployment),
        either(context, base.context),
        either(idField, base.idField),
        either(table, base.table),
        either(tableReaders, base.tableReaders),
        either(aliasFilter, base.aliasFilter));
  }

  /** The same options, for the model with this id and an alias with this filter. */
  RerankOptions resolved(String id, Filter ofAlias) {
    return new RerankOptions(
        enabled,
        words,
        id,
        weight,
        window,
        everyMatch,
        expand,
        rescue,
        pin,
        bury,
        clientId,
        arm,
        experiment,
        places,
        overrides,
        deployment,
        context,
        idField,
        table,
        tableReaders,
        ofAlias);
  }

  /**
   * These options, with the model and weight of an experiment's arm. An interleaved page has the
   * control's total and facets, so neither of its rankings is expanded.
   */
  public RerankOptions in(Experiment.Arm served) {
    return new RerankOptions(
        enabled,
        words,
        served.model(),
        served.weight(),
        window,
        everyMatch,
        Boolean.TRUE.equals(expand) && !experiment.interleaved(),
        rescue,
        pin,
        bury,
        null,
        null,
        null,
        places,
        overrides,
        deployment,
        context,
        idField,
        table,
        tableReaders,
        aliasFilter);
  }

  /**
   * How many hits are reranked, by a model with this window of its own. Training saw no added,
   * pinned, buried or collapsed hits, and those need room. The twin of {@code Ranking.window_for}.
   */
  public int windowFor(int trainedWindow, boolean collapses) {
    boolean needsRoom = Boolean.TRUE.equals(expand) || pin != null || bury != null || collapses;
    return either(window, needsRoom ? Model.DEFAULT_WINDOW : trainedWindow);
  }

  public boolean hasOverrides() {
    return overrides != null && !overrides.isEmpty();
  }

  /** The documents whose place is fixed for this query text. */
  public Overrides.Fixed fixedFor(String text) {
    return overrides == null ? Overrides.Fixed.NONE : overrides.of(text);
  }

  /** The version of the click table that a model reads. Null if it reads its own clicks. */
  public TableVersion tableOf(String modelId) {
    return table != null && tableReaders.contains(modelId) ? table : null;
  }

  /** Where the query text goes, by what was known when the model was deployed. */
  public TextPlace placeOf(String modelId) {
    return places == null ? TextPlace.UNKNOWN : places.getOrDefault(modelId, TextPlace.UNKNOWN);
  }

  private static Map<String, TextPlace> places(Json byModel) {
    Map<String, TextPlace> places = new HashMap<>();
    byModel.keys().forEach(id -> places.put(id, TextPlace.parse(byModel.get(id))));
    return places;
  }

  private static <T> T either(T first, T second) {
    return first != null ? first : second;
  }

  private static <T> T optional(Json value, Function<Json, T> read) {
    return value.isNull() ? null : read.apply(value);
  }

  /** A number stands for its text. The twin of client_id.py. */
  private static String text(Json id) {
    return id.value() instanceof Number number ? number.toString() : id.string();
  }
}
