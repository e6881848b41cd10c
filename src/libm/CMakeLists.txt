# Every Python process of a run loads this, so it needs neither PyTorch nor the core.
Python_add_library(_libm MODULE WITH_SOABI loaded_object.cc module.cc replacements.cc)
target_include_directories(_libm PRIVATE ..)
target_link_libraries(_libm PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS _libm LIBRARY DESTINATION .)
