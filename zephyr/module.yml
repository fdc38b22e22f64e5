name: tenslet
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
