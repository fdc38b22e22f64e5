if(CONFIG_TENSLET)
  # Zephyr leaves the pointer size undefined, from which GNUInstallDirs would derive this.
  set(CMAKE_INSTALL_LIBDIR lib)
  add_subdirectory(${ZEPHYR_CURRENT_MODULE_DIR} tenslet)
  # Zephyr keeps the CPU's flags in an interface library, and not in the global flags.
  if(TARGET tenslet_detect_target)
    target_compile_options(tenslet_detect_target PRIVATE $<TARGET_PROPERTY:zephyr_interface,INTERFACE_COMPILE_OPTIONS>)
  endif()
  zephyr_include_directories(${ZEPHYR_CURRENT_MODULE_DIR}/include)
  zephyr_link_libraries(tenslet::tenslet)
endif()
