package org.dssm.adapter;

/** Reaches the classes of other plugins, which only reflection can. */
final class OtherPlugins {
  /** Some calls by reflection. */
  interface Calls<T> {
    T make() throws ReflectiveOperationException;
  }

  private OtherPlugins() {}

  static Object get(Object target, String getter) {
    return call(target, () -> target.getClass().getMethod(getter).invoke(target));
  }

  /** Throws if the target's class lacks what is called. */
  static <T> T call(Object target, Calls<T> calls) {
    try {
      return calls.make();
    } catch (ReflectiveOperationException e) {
      String name = target.getClass().getName();
      throw new IllegalStateException("this version of " + name + " can't be read", e);
    }
  }
}
